package offload

import (
	"context"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// pollable is something that completes by itself.
type pollable interface{ Done() (bool, error) }

type condition func() bool

func (c condition) Done() (bool, error) { return c(), nil }

func poll(ctx context.Context, p pollable) error {
	var w backoff.Waiter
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
