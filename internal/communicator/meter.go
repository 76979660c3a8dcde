package communicator

import (
	"context"

	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// metered is dispatch for a rank whose meter is on.
func (c *Comm) metered(ctx context.Context, watch *backoff.Stopwatch) error {
	began := watch.Start()
	if err := c.dispatch(ctx); err != nil {
		return err
	}
	args := &c.group.Call
	c.group.Job.Meter.Count(&meter.Call{
		Kind: args.Kind, Algorithm: c.route.Algorithm, Operator: c.route.Operator,
		Src: args.Src.Size(), Dst: args.Dst.Size(), Took: watch.Since(began),
	})
	return nil
}
