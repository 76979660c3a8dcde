package algorithm

import (
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

func onLoopback(ranks int) *Machine {
	return NewMachine(NetworkWith(Link{Latency: 1e5, Message: 5e6, Byte: 170}), schedule.OnePerHost(ranks), schedule.MaxSlab)
}

func TestTheRootOfTwoRanksSendsNoData(t *testing.T) {
	m := onLoopback(2)
	for _, bytes := range []int{8, 256 << 10, 64 << 20} {
		for root := range 2 {
			s := m.Schedule(m.Choose(settings.Auto, coll.Reduce, bytes), schedule.Problem{Kind: coll.Reduce, Rank: root, Root: root})
			s.DropEmptyMessages()
			for _, r := range s.Rounds {
				if len(r.Sends) > 0 {
					t.Errorf("root %d sends %v in a reduce of %d bytes", root, r.Sends, bytes)
				}
			}
		}
	}
}

func TestSlabsAreLongerOnlyWhereNothingIsFoldedOrPassedOn(t *testing.T) {
	const bytes = 64 << 20
	for _, c := range []struct {
		kind        coll.Kind
		ranks, slab int
	}{
		{coll.Bcast, 2, longSlabs * schedule.MaxSlab}, {coll.Bcast, 4, schedule.MaxSlab}, {coll.Reduce, 2, schedule.MaxSlab},
	} {
		m := onLoopback(c.ranks)
		if p := m.Pipeline(m.Choose(settings.Doubling, c.kind, bytes), c.kind, bytes); p.Slab != c.slab {
			t.Errorf("a %v of %d ranks has slabs of %d bytes, want %d", c.kind, c.ranks, p.Slab, c.slab)
		}
	}
}
