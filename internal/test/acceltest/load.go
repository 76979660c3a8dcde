package acceltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/reduce"
)

// testGoroutines makes 1,000 calls from each of 64 goroutines, which sleep so that they
// change threads. Half of them share one stream.
func testGoroutines(r *fixture) {
	const goroutines, callsPerRound, n = 64, 10, 300
	rounds := 1000 / callsPerRound
	if r.small {
		rounds = 4
	}
	if r.sample {
		rounds = 2
	}
	results := alloc[int32](r, device, goroutines*n)
	var wg sync.WaitGroup
	for g := range goroutines {
		w := worker{ctx: r.Context(), stream: r.stream, event: r.newEvent(r.device), result: results.Slice(g*n, (g+1)*n)}
		if g%2 == 0 {
			w.stream = r.newStream(r.device)
		}
		wg.Go(func() {
			for round := range rounds {
				if err := w.round(int32(g*rounds + round)); err != nil {
					r.Errorf("goroutine %d, round %d: %v", g, round, err)
					return
				}
				time.Sleep(time.Duration(g%4) * 20 * time.Microsecond)
			}
		})
	}
	wg.Wait()
	if p := r.pool(); p.Used != 0 {
		r.Errorf("afterwards the pool has %+v", p)
	}
}

type worker struct {
	ctx    context.Context
	stream *accel.Stream
	event  *accel.Event
	result accel.Buffer[int32]
}

func (w worker) round(value int32) error {
	s, n := w.stream, w.result.Len()
	x, err := accel.AllocAsync[int32](s, n)
	if err != nil {
		return err
	}
	early, late := make([]int32, n), make([]int32, n)
	err = errors.Join(
		accel.FillAsync(s, x, value),
		accel.CopyAsync(s, accel.Host(early), x),
		accel.ReduceAsync(s, reduce.Sum, x, x, accel.Host(early)),
		accel.CopyAsync(s, w.result, x),
		s.Record(w.event),
		accel.FreeAsync(s, x),
		w.event.Wait(w.ctx),
		accel.Copy(accel.Host(late), w.result),
		s.Sync(w.ctx),
	)
	if err == nil && !slices.Equal(late, filled(n, 2*value)) {
		err = fmt.Errorf("got %d to %d, want %d", slices.Min(late), slices.Max(late), 2*value)
	}
	return err
}
