package offload

import (
	"context"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// pollable is work whose completion can be tested without blocking.
type pollable interface{ Done() (bool, error) }

type condition func() bool

func (c condition) Done() (bool, error) { return c(), nil }

// poll waits until p is done or fails, or until ctx ends.
func poll(ctx context.Context, p pollable) error { return pollBehind(ctx, nil, p) }

// pollBehind is poll for work that may be behind the entries of a gate, which can be nil.
func pollBehind(ctx context.Context, g *gate, p pollable) error {
	w := backoff.Waiter{ForGoroutine: g.isRunning()}
	for {
		if done, err := p.Done(); done || err != nil {
			return err
		}
		if w.Pause() {
			if err := ctx.Err(); err != nil {
				return err
			}
			w.Sleep()
		}
	}
}
