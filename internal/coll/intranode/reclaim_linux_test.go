package intranode

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
)

// Rank 2 folds its slice and publishes its last round. Its memory is then reclaimed while rank 0 is held
// inside its operator, so that rank 0 goes on to read zeros, and to write wrong sums to rank 1.
func TestNoRankReturnsAResultFoldedFromReclaimedMemory(t *testing.T) {
	segments, memory := colltest.WithDeadOwner(t, 3)
	f := newFixture(t, 3, smallSizes, func(cfg *Config) { cfg.Segment = segments[cfg.Group.Rank] })
	calls := f.calls(allreduce(3*1024, memory...))
	var folding [3]atomic.Bool
	reclaimed := make(chan struct{})
	for rank, c := range calls {
		k, err := fold.Resolve[int32](fold.Func("held", func(_, _, _ []int32) {
			folding[rank].Store(true)
			if rank == 0 {
				select {
				case <-reclaimed:
				case <-f.ctx.Done():
				}
			}
		}))
		c.Kernel = k
		orFatal(t, errors.Join(err, c.Check(rank, 3)))
	}
	reclaim := sync.OnceValue(func() error {
		defer close(reclaimed)
		return segments[1].Reclaim(0)
	})
	f.comms[2].OnWatch = func(missing []int) error {
		if folding[0].Load() && folding[2].Load() && slices.Equal(missing, []int{0}) {
			return reclaim()
		}
		return nil
	}
	errs := f.runAll(calls)
	colltest.AllAre(t, errs, fault.ErrPeerLost)
	if lost, ok := errors.AsType[*fault.Fault](errs[1]); !ok || lost.Rank != 2 {
		t.Errorf("the error is %v, want the loss of rank 2", errs[1])
	}
}
