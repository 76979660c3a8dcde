package algorithm

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

func TestSimulatorOnCasesWorkedOut(t *testing.T) {
	net := Network{IntraNode: Link{7, 3, 1}, InterNode: Link{1000, 100, 10}, Fold: 2}
	for name, c := range map[string]struct {
		kind      coll.Kind
		algorithm int
		place     *schedule.Placement
		n, want   int64
	}{
		"three rounds": {coll.Barrier, 0, schedule.OnePerHost(8), 0, 3 * 1100},
		"an exchange":  {coll.Allreduce, 0, schedule.OnePerHost(2), 50, 1100 + 500 + 200},
		"neighbours":   {coll.Allreduce, 0, inBlocks(2, 2), 50, 10 + 50 + 200},
		// Each board step is a copy, the flags, and the blocks that the carrier finds.
		"two boards":    {coll.Allreduce, 0, inBlocks(4, 2), 50, 2*(50+13) + 3*trackTime + 200 + 1100 + 500 + 200},
		"a shared port": {coll.Allgather, 1, inBlocks(4, 2), 50, 100 + 4*500 + 1000 + 100},
		"a busy sender": {coll.Alltoall, 1, schedule.OnePerHost(4), 1, 3*100 + 10 + 1000 + 2},
		"a busy port":   {coll.Alltoall, 1, schedule.OnePerHost(4), 50, 100 + 3*500 + 1000 + 100},
		// The second slab is on the wire while the first arrives and is folded.
		"two slabs": {coll.Allreduce, 0, schedule.OnePerHost(2), 2 * 1024, 1100 + 2*1024*10 + 1024*4},
	} {
		w := build(For(c.kind)[c.algorithm], schedule.Problem{Placement: c.place, Kind: c.kind})
		if got := simulate(w, NewMachine(net, c.place, 1024), schedule.Pipeline{Slab: 1024, Lanes: 2}, c.n); got != c.want {
			t.Errorf("%s: took %d, want %d", name, got, c.want)
		}
	}
}

// ratios collects the extremes and the mean of a ratio over many cases.
type ratios struct {
	least, most     float64
	lowest, highest string
	logs, count     float64
}

func (r *ratios) add(ratio float64, where func() string) {
	if r.count == 0 || ratio < r.least {
		r.least, r.lowest = ratio, where()
	}
	if ratio > r.most {
		r.most, r.highest = ratio, where()
	}
	r.logs, r.count = r.logs+math.Abs(math.Log(ratio)), r.count+1
}

// expectWithin fails the test if any ratio differs from 1 by more than the factor worst, or if
// the geometric mean of these factors is above typical.
func (r *ratios) expectWithin(t *testing.T, name string, worst, typical float64) {
	t.Helper()
	mean := math.Exp(r.logs / r.count)
	t.Logf("%s: %.2f to %.2f, typically off by %.3f, in %.0f cases", name, r.least, r.most, mean, r.count)
	if r.least < 1/worst || r.most > worst || mean > typical {
		t.Errorf("%s is typically off by %.2f; %.2f for %s; %.2f for %s", name, mean, r.least, r.lowest, r.most, r.highest)
	}
}

func TestCostsAndChoicesFollowTheSimulator(t *testing.T) {
	networks := []Network{usual, distant, usual, slow, fast}
	places := slices.Concat(placements(2)[:2], placements(5), placements(16), placements(23))
	places = append(places, inBlocks(64, 8))
	for k := coll.Barrier; k < coll.Kinds; k++ {
		if k != coll.Alltoallv && k.Shape().Lengths != coll.Equal || k >= coll.Split {
			continue // they share schedules and costs with others
		}
		t.Run(k.String(), func(t *testing.T) {
			t.Parallel()
			errs, regrets, elsewhere := make([]ratios, len(For(k))), new(ratios), new(ratios)
			for i, place := range places {
				p, net := schedule.Problem{Placement: place, Kind: k}, networks[i%len(networks)]
				compare(p, net, errs, regrets)
				p.Root = place.Size() * 2 / 3
				if isRooted(k) {
					compare(p, net, slices.Clone(errs), elsewhere) // the costs are those of a root like it
				}
			}
			// The worst is halving on 23 ranks of one host.
			for i, a := range For(k) {
				errs[i].expectWithin(t, "the cost of "+a.Name, 2.2, 1.25)
			}
			regrets.expectWithin(t, "regret", 1.75, 1.03)
			if isRooted(k) {
				elsewhere.expectWithin(t, "regret at other roots", 2, 1.05)
			}
		})
	}
}

// compare adds to errs the ratio of each algorithm's cost to its simulated time. It adds to
// regrets the ratio of the chosen algorithm's simulated time to the best one.
func compare(p schedule.Problem, net Network, errs []ratios, regrets *ratios) {
	m, all := NewMachine(net, p.Placement, schedule.MaxSlab).For(p.Root, false), For(p.Kind)
	worlds, times := make([]*world, len(all)), make([]int64, len(all))
	for i, a := range all {
		worlds[i] = build(a, p)
	}
	for _, n := range []int64{2 * maxShortBytes, 8 << 10, 64 << 10, 1 << 20, 64 << 20} {
		if p.Kind == coll.Barrier {
			n = 0
		}
		where := func() string { return fmt.Sprintf("%d bytes of %v over %v", n, p.HostOf, net.InterNode) }
		for i, a := range all {
			times[i] = simulate(worlds[i], m, m.Pipeline(a, p.Kind, int(n)), n)
			errs[i].add(float64(m.Cost(a, p.Kind, int(n)))/float64(times[i]), where)
		}
		chosen := times[slices.Index(all, m.Choose(settings.Auto, p.Kind, int(n)))]
		best := chosen
		for i, a := range all {
			if !m.wastesBoards(a, p.Kind) {
				best = min(best, times[i])
			}
		}
		regrets.add(float64(chosen)/float64(best), where)
	}
}

func TestChoices(t *testing.T) {
	on := func(net Network, p *schedule.Placement) *Machine { return NewMachine(net, p, schedule.MaxSlab) }
	pair, cluster := on(usual, schedule.OnePerHost(2)), on(usual, inBlocks(1<<16, 8))
	for _, c := range []struct {
		setting  string
		kind     coll.Kind
		m        *Machine
		from, to int
		want     string
	}{
		{settings.Auto, coll.Allreduce, pair, 1, 256 << 10, settings.Doubling},
		{settings.Auto, coll.Allreduce, pair, 4 << 20, 1 << 40, settings.Direct},
		{settings.Auto, coll.Allreduce, cluster, 1, 2 << 10, settings.Doubling},
		{settings.Auto, coll.Allreduce, cluster, 64 << 10, 64 << 20, settings.Halving},
		{settings.Direct, coll.Allreduce, pair, 1, 1 << 20, settings.Direct},
		{settings.Sliced, coll.Allreduce, pair, 1, 1 << 10, settings.Doubling},
		// The same hosts on two networks.
		{settings.Auto, coll.Allreduce, on(usual, inBlocks(16, 2)), 1, 1 << 10, settings.Doubling},
		{settings.Auto, coll.Allreduce, on(distant, inBlocks(16, 2)), 1, 1 << 10, settings.Hierarchical},
		// The host with two subtrees owns the whole vector, and so sends it only once.
		{settings.Auto, coll.Allreduce, on(usual, inBlocks(4, 3)), 4 << 20, 1 << 40, settings.Hierarchical},
		{settings.Auto, coll.Alltoall, on(usual, inBlocks(16, 4)), 1, 512, settings.Hierarchical},
		{settings.Auto, coll.Alltoall, on(usual, inBlocks(16, 4)), 1 << 20, 1 << 30, settings.Direct},
	} {
		for bytes := c.to; bytes >= c.from; bytes = bytes * 7 / 8 {
			if got := c.m.Choose(c.setting, c.kind, bytes).Name; got != c.want {
				t.Errorf("%s for a %v of %d bytes on %d ranks is %s, want %s", c.setting, c.kind, bytes, c.m.hosts.Size(), got, c.want)
			}
		}
	}
}

func TestALongWayIsFilledWithShortSlabs(t *testing.T) {
	pipeline := func(net Network) schedule.Pipeline {
		return NewMachine(net, schedule.OnePerHost(2), schedule.MaxSlab).Pipeline(doublingAlgorithm, coll.Allreduce, 1<<30)
	}
	if got, want := pipeline(usual), (schedule.Pipeline{Slab: schedule.MaxSlab, Lanes: minLanes, DeviceLanes: deviceLanes}); got != want {
		t.Errorf("the usual network has %+v, want %+v", got, want)
	}
	link := distant.InterNode
	if p := pipeline(distant); p.Slab != eagerSlab || int64(p.Slab*p.Lanes)*link.Byte < 2*link.Latency {
		t.Errorf("%+v does not cover a round trip with messages that need none", p)
	}
}

func TestAVectorOfARoundSizeLeavesNoSlabOfAFewBytes(t *testing.T) {
	const others, rounding = 31, 64 * 4
	m := NewMachine(usual, schedule.OnePerHost(others+1), schedule.MaxSlab)
	if slab := m.Pipeline(m.Choose(settings.Direct, coll.Bcast, laneArea), coll.Bcast, laneArea).Slab; slab < laneArea/others+rounding {
		t.Errorf("a slab of %d bytes is shorter than a block", slab)
	}
}

func TestCostsNeitherOverflowNorAllocate(t *testing.T) {
	worst := NetworkWith(Link{1e12, 1e9, 1e6})
	for _, place := range []*schedule.Placement{schedule.OnePerHost(2), inBlocks(4096, 8), cyclic(4095, 2)} {
		m := NewMachine(worst, place, schedule.MaxSlab)
		for k, a := range eachAlgorithm {
			before := int64(1)
			for n := 1; n < 1<<60; n *= 2 {
				time := m.Cost(a, k, n)
				if time < before {
					t.Fatalf("%s %v on %d ranks costs %d for %d bytes, and %d for half", a.Name, k, place.Size(), time, n, before)
				}
				before = time
			}
			if len(place.Hosts) > maxShortHosts && m.Choose(settings.Auto, k, maxShortBytes) != For(k)[0] {
				t.Errorf("a small %v does not keep to the first algorithm", k)
			}
			if testing.AllocsPerRun(3, func() { m.Choose(settings.Auto, k, 1<<20) }) != 0 {
				t.Errorf("choosing for %v allocates", k)
			}
		}
	}
}
