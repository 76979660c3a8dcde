package communicator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

// splitFault is a fault that one of three ranks has in a Split.
type splitFault struct {
	board, dies bool
	victim      int // rank 0 provides the context and the board
	step        int // 0 and 1 are before and after the first allgather, and 2 and 3 are around the second
}

const lastStep = 3

func TestSplitAndTheShrinkAfterItEndWhereverAFaultFalls(t *testing.T) {
	for _, board := range []bool{false, true} {
		for _, dies := range []bool{false, true} {
			for _, victim := range []int{0, 2} {
				for step := range lastStep + 1 {
					f := splitFault{board, dies, victim, step}
					t.Run(fmt.Sprintf("%+v", f), f.run)
				}
			}
		}
	}
}

func (f splitFault) run(t *testing.T) {
	t.Parallel()
	const size = 3
	fabric, layout := newFabric(), p2ptest.OnOwnHosts
	if f.board {
		layout = p2ptest.Neighbours
	}
	worlds := newWorlds(t, layout(t, size, fabric))
	others := make([]*Comm, size)
	if !f.dies {
		others = split(t, worlds, reversed)
	}

	var boardIsFree func() bool
	var othersSplit sync.WaitGroup
	othersSplit.Add(size - 1)
	strike := func(c *Comm, step int) error {
		if c.Rank() != f.victim || step != f.step {
			return nil
		}
		if step == lastStep {
			othersSplit.Wait()
		}
		if f.dies {
			kill(t, c, fabric)
			return errors.New("it has died")
		}
		return c.Fail(context.Canceled)
	}
	onAll(worlds, func(rank int, c *Comm) {
		step := -2
		child, err := c.split(t.Context(), coll.Split, 0, 0, func(ctx context.Context, mine entry) ([]entry, uint64, error) {
			step += 2
			if step == 2 && mine[0] != noBoard && (!f.dies || f.victim != rank) {
				boardIsFree = markBoard(t, c, mine[0], size)
			}
			if err := strike(c, step); err != nil {
				return nil, 0, err
			}
			all, seq, err := c.allgather(ctx, mine)
			if err == nil {
				err = strike(c, step+1)
			}
			return all, seq, err
		})
		if rank != f.victim {
			othersSplit.Done()
		}
		if want := rank != f.victim && f.step == lastStep; (err == nil) != want {
			t.Errorf("the Split of rank %d gave the error %v", rank, err)
		}
		if f.dies && rank == f.victim {
			return
		}
		if child != nil {
			failsWith(t, barrier(t.Context(), child), fault.ErrPeerLost)
			succeeds(t, child.Close())
		}
		f.recoverFrom(t, c, others[rank])
	})
	if boardIsFree != nil {
		until(boardIsFree)
	}
}

// recoverFrom shrinks a broken communicator, while it splits another if all ranks are alive.
func (f splitFault) recoverFrom(t *testing.T, broken, other *Comm) {
	want := []int{0, 1, 2}
	if f.dies {
		want = slices.Delete(want, f.victim, f.victim+1)
	} else {
		splitting := inBackground(func() error {
			child, err := other.Split(t.Context(), 0, 0)
			if err == nil {
				checkSum(t, child)
			}
			return err
		})
		defer func() { succeeds(t, <-splitting) }()
	}
	shrunk, err := broken.Shrink(t.Context())
	if err != nil {
		t.Error(err)
		return
	}
	if !slices.Equal(shrunk.WorldRanks(), want) {
		t.Errorf("the survivors are %v, want %v", shrunk.WorldRanks(), want)
	}
	checkSum(t, shrunk)
}

// kill makes a rank look dead to all others.
func kill(t *testing.T, c *Comm, fabric *linktest.Fabric) {
	j, topology := jobOf(c), c.env.Topology
	j.Network.StopListening(topology.Rank)
	j.plane.Close()
	fabric.Kill(topology.Rank)
	if topology.Segment != nil {
		succeeds(t, topology.Segment.Close())
	}
}

// markBoard writes to a part of a board that short collectives do not use. It returns a function that
// reports whether the mark is gone, as it is once the board has been freed.
func markBoard(t *testing.T, c *Comm, at int64, size int) (isFree func() bool) {
	b, err := c.env.Topology.Segment.Board(at, size, 0, slotSize)
	if err != nil {
		t.Error(err)
		return nil
	}
	t.Cleanup(func() { succeeds(t, b.Close()) })
	mark := (*atomic.Uint32)(unsafe.Add(b.NextSlot().Body(), slotSize/2))
	mark.Store(1)
	return func() bool { return mark.Load() == 0 }
}

func TestARankWhoseShrinkWasCancelledCanJoinTheOthersOrClose(t *testing.T) {
	for _, retries := range []bool{true, false} {
		t.Run(fmt.Sprint("retries=", retries), func(t *testing.T) {
			withAndWithoutBoard(t, 3, func(t *testing.T, worlds []*Comm) {
				parents := split(t, worlds, func(int) (color, key int) { return 0, 0 })
				ctx, cancel := context.WithCancel(t.Context())
				cancel()
				_, err := parents[0].Shrink(ctx)
				failsWith(t, err, context.Canceled)
				children := shrink(t, parents[1:]...)
				if retries {
					onAll(append(children, shrink(t, parents[0])...), func(_ int, c *Comm) { checkSum(t, c) })
					return
				}
				succeeds(t, parents[0].Close())
				onAll(children, func(_ int, c *Comm) { failsWith(t, barrier(t.Context(), c), fault.ErrPeerLost) })
				onAll(shrink(t, children...), func(_ int, c *Comm) { checkSum(t, c) })
			})
		})
	}
}

func TestTheBoardsOfHostsWaitForNoRankWhoseShrinkWasCancelled(t *testing.T) {
	worlds := newWorlds(t, p2ptest.OnHosts(t, []int{0, 0, 2, 2}, newFabric()))
	_, err := worlds[0].Shrink(endedContext(t))
	failsWith(t, err, context.Canceled)
	others := shrink(t, worlds[1:]...)
	checkSenders(t, append(shrink(t, worlds[0]), others...), 0, 2)
}

func TestTheNamesOfShrunkCommunicatorsStayShort(t *testing.T) {
	for parent, want := range map[string]string{
		"world":             "world/shrunk",
		"world/shrunk":      "world/shrunk2",
		"world/shrunk9":     "world/shrunk10",
		"world/3:1":         "world/3:1/shrunk",
		"world/shrunk2/1:0": "world/shrunk2/1:0/shrunk",
	} {
		if got := shrunkName(parent); got != want {
			t.Errorf("the name after %s is %s, want %s", parent, got, want)
		}
	}
}
