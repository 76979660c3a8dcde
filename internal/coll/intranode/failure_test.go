package intranode

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

var errGaveUp = errors.New("the test gave up")

func TestWatchIsToldExactlyWhoIsMissing(t *testing.T) {
	f := newFixture(t, 4)
	calls := f.calls(allreduce(width))
	f.comms[0].OnWatch = func(missing []int) error {
		if slices.Equal(missing, []int{1, 3}) {
			return errGaveUp
		}
		return nil // rank 2 has yet to arrive
	}
	colltest.AllAre(t, colltest.Each(2, func(i int) error { return f.runRank(2*i, calls[2*i]) }), errGaveUp)
}

func TestADeadMemberIsLost(t *testing.T) {
	f := newFixture(t, 3)
	for _, c := range f.comms {
		c.OnAlive = func(member int) bool { return member != 2 }
	}
	errs := f.runAll(f.calls(allreduce(width))[:2])
	colltest.AllAre(t, errs, fault.ErrPeerLost)
	if lost, ok := errors.AsType[*fault.Fault](errs[0]); !ok || lost.Rank != 2 {
		t.Errorf("the error is %v, want the loss of rank 2", errs[0])
	}
}

// Rank 1 makes its whole call and leaves just after rank 0 has found its slot missing.
func TestAMemberThatHasFinishedAndLeftIsNotLost(t *testing.T) {
	f, c := newFixture(t, 2), allreduce(width)
	calls, errs := f.calls(c), make([]error, 2)
	f.comms[0].OnAlive = func(int) bool {
		errs[1] = f.runRank(1, calls[1])
		return false
	}
	errs[0] = f.runRank(0, calls[0])
	colltest.AllAre(t, errs, nil)
	c.ExpectResults(t, calls)
}

func (f *fixture) cancel() {
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	f.ctx = ctx
}

func TestCancellationEndsAWaitAndBreaksTheBoard(t *testing.T) {
	f := newFixture(t, 2)
	f.cancel()
	colltest.AllAre(t, f.runAll(f.calls(allreduce(width))[:1]), context.Canceled)
	if !f.runners[1].board.Broken() {
		t.Error("the board is not broken")
	}
}

func TestALongCallNoticesCancellationWithoutWaiting(t *testing.T) {
	const size = checkEvery + 64
	f := newFixture(t, 2)
	calls := make([]*call.Call, 2)
	for rank := range calls {
		v := offload.BytesView(make([]byte, size))
		calls[rank] = &call.Call{Kind: coll.Bcast, Type: colltest.Sum.Type, Dst: v, Src: v}
		if err := calls[rank].Check(rank, 2); err != nil {
			t.Fatal(err)
		}
		f.comms[rank].OnWatch = func([]int) error { return nil } // so that waiting does not notice it
	}
	f.cancel()
	colltest.AllAre(t, f.runAll(calls), context.Canceled)
}

// Rank 0 publishes where its operands are, gives up and returns. Only then does rank 1 arrive.
func TestALateRankLeavesTheBuffersOfAFailedCallAlone(t *testing.T) {
	test := func(f *fixture, memory ...colltest.Memory) {
		c := allreduce(1024, memory...)
		calls := f.calls(c)
		f.comms[0].OnWatch = func([]int) error { return errGaveUp }
		colltest.AllAre(f.t, []error{f.runRank(0, calls[0]), f.runRank(1, calls[1])}, errGaveUp)
		c.ExpectUnwritten(f.t, calls)
	}
	t.Run("zero copy", func(t *testing.T) {
		f := newFixture(t, 2, smallSizes)
		test(f, f.shared...)
	})
	t.Run("device", func(t *testing.T) {
		gpu := colltest.OpenGPU(t, 0)
		test(onDevices(t, 2), gpu.Exportable)
	})
}

// Rank 1 is held inside its operator while rank 0 gives up. It is let go when rank 0 asks, after the
// failure, whether it is still alive.
func TestAFailedCallWaitsForANeighbourThatAccessesItsBuffers(t *testing.T) {
	f := newFixture(t, 2, smallSizes)
	calls := f.calls(allreduce(1024, f.shared...))
	var folding atomic.Bool
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	for rank, c := range calls {
		k, err := fold.Resolve[int32](fold.Func("held", func(_, _, _ []int32) {
			if rank == 1 {
				folding.Store(true)
				<-released
				folding.Store(false)
			}
		}))
		c.Kernel = k
		if err := errors.Join(err, c.Check(rank, 2)); err != nil {
			t.Fatal(err)
		}
	}
	f.comms[0].OnWatch = func([]int) error {
		if folding.Load() {
			return errGaveUp
		}
		return nil
	}
	f.comms[0].OnAlive = func(int) bool {
		if f.comms[0].Err() != nil {
			release()
		}
		return true
	}
	errs := colltest.Each(2, func(rank int) error {
		defer release()
		err := f.runRank(rank, calls[rank])
		if rank == 0 && folding.Load() {
			t.Error("rank 0 returned while rank 1 was folding its operands")
		}
		return err
	})
	colltest.AllAre(t, errs[:1], errGaveUp)
}
