package main

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/comm"
)

const (
	farmer = 0 // its rank
	tag    = 0
)

// A farm is what one rank knows of the work. Only the farmer gets results.
type farm struct {
	tasks   []task
	results map[int]result // by the ID of their task
	solve   func(task) result
}

func newFarm(tasks int, solve func(task) result) *farm {
	return &farm{tasks: makeTasks(tasks), results: map[int]result{}, solve: solve}
}

// finish has all tasks done by whichever ranks stay alive, and returns the communicator of those.
// The messages of a broken communicator are lost with it, so no result arrives twice.
func (f *farm) finish(ctx context.Context, c *comm.Comm) (_ *comm.Comm, err error) {
	for {
		if c.Rank() == farmer {
			err = f.deal(ctx, c)
		} else {
			err = f.work(ctx, c)
		}
		if !errors.Is(err, comm.ErrPeerLost) {
			return c, err
		}
		if c, err = c.Shrink(ctx); err != nil { // closing the world closes these too
			return nil, err
		}
	}
}

// deal gives each task that has no result to the next idle worker. It then dismisses the workers.
func (f *farm) deal(ctx context.Context, c *comm.Comm) error {
	var idle []int
	for worker := c.Size() - 1; worker > farmer; worker-- {
		idle = append(idle, worker)
	}
	workers := len(idle)
	for next := 0; len(f.results) < len(f.tasks); {
		switch _, done := f.results[next]; {
		case done:
			next++
		case workers == 0:
			f.results[next] = f.solve(f.tasks[next])
		case next < len(f.tasks) && len(idle) > 0:
			if err := comm.SendValue(ctx, c, &f.tasks[next], idle[0], tag); err != nil {
				return err
			}
			next, idle = next+1, idle[1:]
		default:
			r, status, err := comm.RecvValue[result](ctx, c, comm.AnySource, tag)
			if err != nil {
				return err
			}
			f.results[r.ID], idle = r, append(idle, status.Source)
		}
	}
	for _, worker := range idle {
		if err := comm.SendValue[*task](ctx, c, nil, worker, tag); err != nil {
			return err
		}
	}
	return nil
}

// work solves tasks until the farmer sends nil.
func (f *farm) work(ctx context.Context, c *comm.Comm) error {
	for {
		t, _, err := comm.RecvValue[*task](ctx, c, farmer, tag)
		if err != nil || t == nil {
			return err
		}
		if err := comm.SendValue(ctx, c, f.solve(*t), farmer, tag); err != nil {
			return err
		}
	}
}
