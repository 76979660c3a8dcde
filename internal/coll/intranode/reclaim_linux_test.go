package intranode

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

func orFatal(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withDeadOwner returns segments for some members, and memory for each. That of the last lies in the range
// of local rank 0, which holds no lock and therefore counts as dead.
func withDeadOwner(t *testing.T, members int) (segments []*shmem.Segment, memory []colltest.Memory) {
	file, err := shmem.Create(members + 1)
	orFatal(t, err)
	defer file.Close()
	for member := range members {
		fd, err := unix.Dup(int(file.Fd()))
		orFatal(t, err)
		s, err := shmem.Open(os.NewFile(uintptr(fd), "segment"), member+1, members+1, shmem.WorldSlotSize)
		orFatal(t, err)
		t.Cleanup(func() { s.Close() })
		segments, memory = append(segments, s), append(memory, colltest.Shared(s))
	}
	// The ranges of local ranks are equally far apart, so two of them tell where that of rank 0 is.
	first, _ := memory[0].Alloc(t, 1).Shared()
	second, _ := memory[1].Alloc(t, 1).Shared()
	next, last := shmem.Extent{Offset: 2*first.Offset - second.Offset, Size: 1 << 20}, segments[members-1]
	mappings := last.NewMappings()
	t.Cleanup(mappings.Close)
	memory[members-1] = func(size int) (offload.View, error) {
		next.Offset += next.Size
		b, err := mappings.Map(next)
		return offload.SharedView(b, size, offload.Shared{Segment: last.ID(), Offset: next.Offset, Size: next.Size, Release: func() error { return nil }}), err
	}
	return segments, memory
}

// Rank 2 folds its slice and publishes its last round. Its memory is then reclaimed while rank 0 is held
// inside its operator, so that rank 0 goes on to read zeros, and to write wrong sums to rank 1.
func TestNoRankReturnsAResultFoldedFromReclaimedMemory(t *testing.T) {
	segments, memory := withDeadOwner(t, 3)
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
