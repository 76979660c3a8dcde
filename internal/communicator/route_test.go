package communicator

import (
	"maps"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

// bytesSent returns how many bytes a rank has written to its links.
func bytesSent(c *Comm) int64 { return c.env.Endpoint.Traffic()[0].Sent }

// checkBoard runs an allreduce, and checks whether it ran on a board, where it needs no messages.
func checkBoard(t *testing.T, comms []*Comm, want bool) {
	t.Helper()
	onAll(comms, func(_ int, c *Comm) {
		before := bytesSent(c)
		checkSum(t, c)
		route, sent := c.Route(), bytesSent(c)-before
		if (route.Algorithm == settings.Whole) != want || (sent == 0) != want {
			t.Errorf("rank %d of %s took the route %+v and sent %d bytes; want a board: %t", c.Rank(), c.group.Name, route, sent, want)
		}
	})
}

func TestNeighboursUseABoardAlsoAfterSplitAndShrink(t *testing.T) {
	worlds := neighbours(t, 3)
	checkBoard(t, worlds, true)
	checkBoard(t, split(t, worlds, reversed), true)
	succeeds(t, worlds[1].Close())
	checkBoard(t, shrink(t, worlds[0], worlds[2]), true)
}

// checkSenders runs an allreduce, and checks which members have sent messages.
func checkSenders(t *testing.T, comms []*Comm, want ...int) {
	t.Helper()
	onAll(comms, func(_ int, c *Comm) {
		before := bytesSent(c)
		checkSum(t, c)
		if sent := bytesSent(c) - before; (sent > 0) != slices.Contains(want, c.Rank()) {
			t.Errorf("member %d of %s has sent %d bytes; want only %v to send", c.Rank(), c.group.Name, sent, want)
		}
	})
}

func TestEachHostHasABoardAlsoAfterSplitAndShrink(t *testing.T) {
	worlds := newWorlds(t, p2ptest.OnHosts(t, []int{0, 0, 0, 3, 3, 5}, newFabric()))
	checkSenders(t, worlds, 0, 3, 5)
	checkSenders(t, split(t, worlds, reversed), 0, 1, 3)
	checkBoard(t, split(t, worlds, func(rank int) (int, int) { return min(rank/3, 1) - rank/5*2, 0 })[:5], true)
	checkBoard(t, split(t, worlds, func(rank int) (int, int) { return rank % 3, 0 }), false)
	succeeds(t, worlds[0].Close())
	checkSenders(t, shrink(t, worlds[1:]...), 0, 2, 4)
}

// The board would hold many slabs, each of at least one element.
func TestElementsThatAreLongerThanASlabGoWithoutTheBoard(t *testing.T) {
	c := newWorlds(t, p2ptest.OnHosts(t, []int{0, 0, 2}, newFabric()))[0]
	chooser := newChooser(c)
	for width, ranks := range map[int]int{8: 2, 2 * schedule.MaxSlab: 1} {
		args := &call.Call{Kind: coll.Allgather, Type: &fold.Type{Size: width}, Count: 4 * schedule.MaxSlab / width}
		if _, steps := chooser.choose(args, settings.Auto, false); len(steps.Ranks()) != ranks {
			t.Errorf("elements of %d bytes have a schedule for the ranks %v", width, steps.Ranks())
		}
	}
}

// The slabs and the credit are both divided among a rank's peers, by packages that do not know of each other.
func TestASlabThatGoesToEveryPeerNeedsNoRendezvous(t *testing.T) {
	const size = 2 << 20
	for _, ranks := range []int{8, 13} {
		onAll(onOwnHosts(t, ranks), func(rank int, c *Comm) {
			c.env.Algorithm = settings.Direct
			values := make([]int64, size/8)
			args := sum(values, values)
			succeeds(t, c.Run(t.Context(), &call.Call{Kind: coll.Bcast, Type: args.Type, Dst: args.Dst, Src: args.Src}))
			if route, n := c.Route(), c.env.Endpoint.Counts().Rendezvous; route.Algorithm != settings.Direct || n != 0 {
				t.Errorf("rank %d of %d took the route %+v, and %d of its sends needed a rendezvous", rank, ranks, route, n)
			}
		})
	}
}

// The rank that finds a fault tells its neighbours through their board, and the other hosts by the control plane.
func TestAFaultReachesTheBoardsOfAllHosts(t *testing.T) {
	worlds := newWorlds(t, p2ptest.OnHosts(t, []int{0, 0, 2, 2}, newFabric()))
	failsWith(t, worlds[1].Fail(errFirst), errFirst)
	for _, c := range worlds {
		until(c.board.Broken)
		failsSaying(t, c.Failure(), errFirst.Error())
	}
}

func TestAScheduleIsBuiltOnceForEachKindAndRoot(t *testing.T) {
	onAll(onOwnHosts(t, 2), func(_ int, c *Comm) {
		runAll := func(count int) {
			values := make([]int64, count)
			args := sum(values, values)
			succeeds(t, c.Run(t.Context(), args))
			for root := range c.Size() {
				succeeds(t, c.Run(t.Context(), &call.Call{Kind: coll.Bcast, Type: args.Type, Root: root, Dst: args.Dst, Src: args.Src}))
			}
		}
		runAll(1)
		built := maps.Clone(c.scheduler.cache)
		runAll(2)
		if len(built) != 3 || !maps.Equal(built, c.scheduler.cache) {
			t.Errorf("three calls have built %d schedules, or repeating them has built more", len(built))
		}
	})
}

func TestTheCacheOfSchedulesIsBounded(t *testing.T) {
	onAll(onOwnHosts(t, 2), func(_ int, c *Comm) {
		succeeds(t, barrier(t.Context(), c))
		for root := range maxSchedules - 1 {
			c.scheduler.cache[scheduleKey{root: root}] = nil
		}
		checkSum(t, c)
		if kept := len(c.scheduler.cache); kept > maxSchedules {
			t.Errorf("%d schedules are kept", kept)
		}
	})
}

func TestABoundPlanWithARootSynchronisesLessOftenForShortBlocks(t *testing.T) {
	const runs = 128
	worlds := onOwnHosts(t, 2)
	for bytes, want := range map[int]int{16 << 10: runs / 64, 16<<10 + width: runs / 8} {
		onAll(worlds, func(_ int, c *Comm) {
			p, synchronised := boundBcast(t, c, bytes), 0
			for range runs {
				succeeds(t, p.Run(t.Context()))
				if !p.bound.Load().own.scheduler.latest[coll.Bcast].key.dataOnly {
					synchronised++
				}
			}
			if synchronised != want {
				t.Errorf("%d of %d runs of %d bytes synchronised, want %d", synchronised, runs, bytes, want)
			}
		})
	}
}

func TestARankThatIsAloneRunsNoSchedule(t *testing.T) {
	afterSplit := split(t, onOwnHosts(t, 2), func(rank int) (int, int) { return rank, 0 })
	for _, c := range append(afterSplit, onOwnHosts(t, 1)...) {
		dst := []int64{0}
		args := sum(dst, []int64{5})
		allocations := testing.AllocsPerRun(100, func() { succeeds(t, c.Run(t.Context(), args)) })
		if route := c.Route(); dst[0] != 5 || route != (call.Route{Transport: none, Algorithm: none, Operator: "host"}) || c.scheduler != nil {
			t.Errorf("%s got %d by the route %+v, and has a scheduler: %t", c.group.Name, dst[0], route, c.scheduler != nil)
		}
		if allocations != 0 {
			t.Errorf("an allreduce on %s makes %v allocations", c.group.Name, allocations)
		}
	}
}
