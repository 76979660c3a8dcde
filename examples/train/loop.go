package main

import (
	"cmp"
	"context"
	"time"

	"github.com/gompirun/gompi/accel"
)

// train runs all the steps, and returns the mean time of one. That leaves out the first step, which
// is slower, unless there is no other.
func (tr *trainer) train(ctx context.Context, t task) (time.Duration, error) {
	step := tr.queueStep
	if t.graph {
		graph, err := tr.stream.Capture(tr.queueStep)
		if err != nil {
			return 0, err
		}
		defer graph.Close()
		step = func() error { return graph.Launch(tr.stream) }
	}
	timed := max(t.steps-1, 1)
	start, err := repeat(ctx, tr.stream, t.steps-timed, step)
	if err != nil {
		return 0, err
	}
	end, err := repeat(ctx, tr.stream, timed, step)
	if err != nil {
		return 0, err
	}
	took, err := end.Since(start)
	return took / time.Duration(timed), err
}

// repeat queues some steps on s and waits for them. It returns an event with the time of their end.
func repeat(ctx context.Context, s *accel.Stream, steps int, step func() error) (*accel.Event, error) {
	const maxQueued = 1000 // steps, each of which takes host memory until it has run
	done, err := s.Device().NewTimedEvent()
	for i := 1; i <= steps && err == nil; i++ {
		if err = step(); err == nil && i%maxQueued == 0 {
			err = s.Sync(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	return done, cmp.Or(s.Record(done), done.Wait(ctx))
}
