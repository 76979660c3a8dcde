package communicator

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

var errFirst, errSecond = errors.New("the first cause"), errors.New("the second cause")

func TestTheFirstCauseWinsOnAllRanks(t *testing.T) {
	withAndWithoutBoard(t, 3, func(t *testing.T, worlds []*Comm) {
		waiting := inBackground(func() error { return barrier(t.Context(), worlds[2]) })
		until(func() bool { return worlds[2].Activity().Running })
		failsWith(t, worlds[1].Fail(errFirst), errFirst)

		const want = "rank 1 gave up: the first cause"
		failsSaying(t, <-waiting, want)
		for _, c := range worlds {
			until(func() bool { return c.board != nil || c.Cause() != nil })
			failsSaying(t, c.Fail(errSecond), want)
			failsSaying(t, barrier(t.Context(), c), want)
			failsSaying(t, do(t.Context(), c, sendTo(0, nil)), want)
			if rank, blamed := jobOf(c).Network.Blamed(c.Rank()); blamed {
				t.Errorf("rank %d blames rank %d, although no rank is lost", c.Rank(), rank)
			}
		}
	})
}

func TestRanksWithABoardAgreeOnOneOfSeveralSimultaneousCauses(t *testing.T) {
	worlds := neighbours(t, 4)
	causes := make([]error, len(worlds))
	onAll(worlds, func(rank int, c *Comm) { causes[rank] = c.Fail(fmt.Errorf("cause %d", rank)) })
	for _, cause := range causes {
		failsSaying(t, cause, causes[0].Error())
	}
}

func TestAFailureLeavesOtherCommunicatorsAlone(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		children := split(t, worlds, reversed)
		failsWith(t, children[0].Fail(errFirst), errFirst)
		failsSaying(t, barrier(t.Context(), children[1]), "rank 1 gave up")
		onAll(worlds, func(_ int, c *Comm) { checkSum(t, c) })
	})
}

func TestAPanicInAnOperatorEndsTheTurnAndBreaksTheCommunicator(t *testing.T) {
	ops := []fold.Op{
		fold.Func("first", func(_, _, _ []int64) { panic(errFirst) }),
		fold.Func("first", func(dst, x, _ []int64) { copy(dst, x) }),
	}
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		onAll(worlds, func(rank int, c *Comm) {
			defer func() {
				if panicked := recover() != nil; panicked != (rank == 0) || c.Activity().Running {
					t.Errorf("rank %d has panicked: %t, and its activity is %+v", rank, panicked, c.Activity())
				}
				failsSaying(t, barrier(t.Context(), c), "rank 0 gave up: its operator panicked")
			}()
			// Rank 1 may or may not finish before it hears of the panic.
			_ = c.Run(t.Context(), allreduce(ops[rank], make([]int64, 1), make([]int64, 1)))
		})
	})
}

func TestCallsThatDifferFailOnAllRanks(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		onAll(worlds, func(rank int, c *Comm) {
			values := make([]int64, 1+rank)
			failsWith(t, c.Run(t.Context(), sum(values, values)), fault.ErrMismatch)
		})
	})
}

func TestALostMemberIsBlamedByItsRankInTheJob(t *testing.T) {
	fabric := newFabric()
	children := split(t, newWorlds(t, p2ptest.OnOwnHosts(t, 3, fabric)), reversed)
	succeeds(t, do(t.Context(), children[2], sendTo(2, nil)))
	succeeds(t, do(t.Context(), children[0], recvFrom(0, nil)))
	fabric.Cut(0, 2)
	err := do(t.Context(), children[0], recvFrom(0, nil))
	failsWith(t, err, fault.ErrPeerLost)
	failsSaying(t, err, "rank 0 (world rank 2) on host2 cannot be reached (the connection to it broke")

	for rank, c := range children {
		until(func() bool { return c.Cause() != nil })
		failsWith(t, barrier(t.Context(), c), fault.ErrPeerLost)
		lost, blamed := jobOf(c).Network.Blamed(rank)
		if blamed != (rank != 2) || blamed && lost != 2 {
			t.Errorf("rank %d blames rank %d: %t; want rank 2 to be blamed by the others only", rank, lost, blamed)
		}
	}
}

func TestAFailedLinkIsReportedAsAnEarlierCauseIfThereIsOne(t *testing.T) {
	worlds := neighbours(t, 2)
	failsSaying(t, worlds[0].MessageFailed(t.Context(), 1, errSecond), "rank 1 on host1 cannot be reached (the second cause)")
	failsWith(t, worlds[1].Fail(errFirst), errFirst)
	failsSaying(t, worlds[0].MessageFailed(t.Context(), 1, errSecond), errFirst.Error())
}

func TestGivingUpAMessageIsHarmlessButGivingUpACollectiveIsNot(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		for _, m := range []*Message{recvFrom(1, nil), sendTo(1, make([]int64, longMessage))} {
			err := waitFor(endedContext(t), start(t, worlds[0], m))
			if !errors.Is(err, context.Canceled) || errors.Is(err, fault.ErrBroken) {
				t.Errorf("giving up a %v returned %v", m.Verb, err)
			}
			onAll(worlds, func(_ int, c *Comm) { checkSum(t, c) })
		}
		if _, found, err := worlds[1].TryProbe(&Message{Verb: Probe, Width: width}); found || err != nil {
			t.Errorf("the send that was given up is still there: %t, %v", found, err)
		}

		err := waitFor(endedContext(t), startPlan(t, newPlan(t, worlds[0], &call.Call{Kind: coll.Barrier})))
		failsWith(t, err, context.Canceled)
		failsWith(t, err, fault.ErrBroken)
		failsSaying(t, barrier(t.Context(), worlds[1]), "rank 0 gave up")
	})
}
