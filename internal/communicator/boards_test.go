package communicator

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

func closeAll(t *testing.T, comms []*Comm) {
	for _, c := range comms {
		succeeds(t, c.Close())
	}
}

func boundBcast(t *testing.T, c *Comm, bytes int) *Plan {
	x := make([]int64, bytes/width)
	p := newPlan(t, c, &call.Call{Kind: coll.Bcast, Type: sum(x, x).Type, Dst: viewOf(x), Src: viewOf(x)})
	succeeds(t, p.Bind(t.Context()))
	return p
}

func same(int) (color, key int) { return 0, 0 }

func TestSplitReusesTheBoardOfAnUnbrokenCommunicatorThatAllHaveClosed(t *testing.T) {
	worlds := neighbours(t, 3)
	first := split(t, worlds, same)
	at := first[0].board.At()
	onAll(first, func(_ int, c *Comm) { checkSum(t, c) })
	closeAll(t, first[:2])
	beside := split(t, worlds, same)
	closeAll(t, first[2:])
	second := split(t, worlds, same)
	if beside[0].board.At() == at || second[0].board.At() != at {
		t.Fatalf("the boards are at %d, at %d while that is open, and then at %d", at, beside[0].board.At(), second[0].board.At())
	}
	onAll(second, func(_ int, c *Comm) { checkSum(t, c) })

	_ = second[1].Fail(errPanic)
	closeAll(t, second)
	if third := split(t, worlds, same); third[0].board.At() == at {
		t.Error("a broken board has been used again")
	}
}

// A plan's queue and words must start as zeros.
func TestABoundPlanHasANewBoardAndRunsWithoutTheFullCheck(t *testing.T) {
	worlds := neighbours(t, 2)
	closed := split(t, worlds, same)
	at := closed[0].board.At()
	closeAll(t, closed)
	onAll(worlds, func(_ int, c *Comm) {
		p := boundBcast(t, c, width)
		if b := p.bound.Load(); b.own.board.At() == at || !p.mayRunOnHost(b) {
			t.Errorf("the plan's board is at %d after one at %d, and its fast path is %v", b.own.board.At(), at, p.mayRunOnHost(b))
		}
	})
}

// Any survivor of a host may be the one to reserve its board. Here the last does, which could never use it again.
func TestOnlyTheFirstMemberHoldsABoardForReuse(t *testing.T) {
	worlds := newWorlds(t, p2ptest.OnHosts(t, []int{0, 1, 1}, newFabric()))
	parents := split(t, worlds, same)
	reserved := parents[2].reserveBoard([]int{1, 2})
	parents[2].board.Successor().Store(reserved.At)
	children := shrink(t, parents...)
	parents[2].watchdog.KeepBoard(children[2].group.Context, []int{1, 2}, reserved)
	words, err := children[2].board.MapWords()
	if err != nil || children[2].board.At() != reserved.At {
		t.Fatalf("the board is at %d, want %d; mapping it gave %v", children[2].board.At(), reserved.At, err)
	}
	defer func() { succeeds(t, unix.Munmap(words)) }()
	words[0] = 1
	closeAll(t, children)
	if words[0] != 0 {
		t.Error("the board has not been freed")
	}
}
