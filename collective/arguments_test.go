package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func makeBadCalls(ctx context.Context, c *comm.Comm) error {
	values := []float32{1, 2, 3, 4}
	x, pointers := accel.Host(values), accel.Host([]*int{nil})
	freed, err := comm.Alloc[float32](c, 4)
	if err != nil {
		return err
	}
	var noContext context.Context
	err = errors.Join(
		freed.Free(),
		ranktest.Says(collective.Allreduce(ctx, c, x.Slice(0, 1), x.Slice(1, 4), reduce.Sum), nil, "allreduce on world", "dst has 1 elements and src has 3"),
		ranktest.Says(collective.Allreduce(ctx, c, x.Slice(0, 3), x.Slice(1, 4), reduce.Sum), nil, "overlap in part"),
		ranktest.Says(collective.Reduce(ctx, c, accel.Buffer[float32]{}, x, reduce.Sum, c.Rank()), nil, "dst has 0 elements"),
		ranktest.Says(collective.Reduce(ctx, c, x, x, reduce.Sum, c.Size()), nil, fmt.Sprint("root ", c.Size())),
		ranktest.Says(collective.Reduce(ctx, c, x, x, reduce.Sum, -1), nil, "root -1"),
		ranktest.Says(collective.Allreduce(ctx, c, x, x, reduce.Op{}), nil, "zero Op"),
		ranktest.Says(collective.Allreduce(ctx, c, x, x, reduce.BitAnd), nil, "BitAnd", "float32"),
		ranktest.Says(collective.Allreduce(ctx, c, pointers, pointers, reduce.Sum), nil, "pointer"),
		ranktest.Says(collective.Allreduce(ctx, c, x, freed, reduce.Sum), accel.ErrFreed, "src"),
		ranktest.Says(collective.Allreduce(ctx, c, freed, x, reduce.Sum), accel.ErrFreed, "dst"),
		ranktest.Says(collective.Allreduce(ctx, nil, x, x, reduce.Sum), nil, "communicator"),
		ranktest.Says(collective.Barrier(ctx, new(comm.Comm)), nil, "communicator"),
		ranktest.Says(collective.Barrier(noContext, c), nil, "context"),
	)
	if !slices.Equal(values, []float32{1, 2, 3, 4}) {
		return fmt.Errorf("the buffer has changed to %v", values)
	}
	return err
}

func TestBadArgumentsSendNothingAndChangeNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		for ranks := 1; ranks <= 2; ranks++ {
			ranktest.Run(t, ranks, cfg, func(ctx context.Context, c *comm.Comm) (err error) {
				if c.Rank() == 0 {
					err = makeBadCalls(ctx, c)
				}
				return errors.Join(err, expect(ctx, c, reduce.Sum, 3, 1, ranks))
			})
		}
	})
}

func TestCallsAfterClose(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(c.Close(), ranktest.Says(collective.Barrier(ctx, c), comm.ErrClosed, "barrier"))
	})
}
