package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// says returns an error unless err wraps target, if that is given, and has all the words.
func says(err, target error, words ...string) error {
	if err == nil || target != nil && !errors.Is(err, target) {
		return fmt.Errorf("got the error \"%w\", want one that wraps \"%w\" and says %q", err, target, words)
	}
	for _, w := range words {
		if !strings.Contains(err.Error(), w) {
			return fmt.Errorf("the error \"%w\" does not say %q", err, w)
		}
	}
	return nil
}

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
		says(collective.Allreduce(ctx, c, x.Slice(0, 1), x.Slice(1, 4), reduce.Sum), nil, "allreduce on world", "dst has 1 elements and src has 3"),
		says(collective.Allreduce(ctx, c, x.Slice(0, 3), x.Slice(1, 4), reduce.Sum), nil, "overlap in part"),
		says(collective.Reduce(ctx, c, accel.Buffer[float32]{}, x, reduce.Sum, c.Rank()), nil, "dst has 0 elements"),
		says(collective.Reduce(ctx, c, x, x, reduce.Sum, c.Size()), nil, fmt.Sprint("root ", c.Size())),
		says(collective.Reduce(ctx, c, x, x, reduce.Sum, -1), nil, "root -1"),
		says(collective.Allreduce(ctx, c, x, x, reduce.Op{}), nil, "zero Op"),
		says(collective.Allreduce(ctx, c, x, x, reduce.BitAnd), nil, "BitAnd", "float32"),
		says(collective.Allreduce(ctx, c, pointers, pointers, reduce.Sum), nil, "pointer"),
		says(collective.Allreduce(ctx, c, x, freed, reduce.Sum), accel.ErrFreed, "src"),
		says(collective.Allreduce(ctx, c, freed, x, reduce.Sum), accel.ErrFreed, "dst"),
		says(collective.Allreduce(ctx, nil, x, x, reduce.Sum), nil, "communicator"),
		says(collective.Barrier(ctx, new(comm.Comm)), nil, "communicator"),
		says(collective.Barrier(noContext, c), nil, "context"),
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
		return errors.Join(c.Close(), says(collective.Barrier(ctx, c), comm.ErrClosed, "barrier"))
	})
}

func TestSecondCollectiveAtTheSameTimeIsRefused(t *testing.T) {
	refused := make(chan struct{})
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			<-refused
			return collective.Barrier(ctx, c)
		}
		results := make(chan error)
		for range 2 {
			go func() { results <- collective.Barrier(ctx, c) }()
		}
		err := says(<-results, nil, "another collective is running")
		close(refused)
		return errors.Join(err, <-results)
	})
}
