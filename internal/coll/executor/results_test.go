package executor

import (
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

func TestEveryAlgorithmOnTheHost(t *testing.T) {
	for _, placement := range []string{"ab", "aaabb"} {
		t.Run(placement, func(t *testing.T) {
			f := onBoards(t, placement, slab)
			for kind := coll.Barrier; kind < coll.Kinds; kind++ {
				c, s := colltest.Case{Kind: kind}, kind.Shape()
				if s.Flow == coll.ToRoot || s.Flow == coll.FromRoot {
					c.Root = 1
				}
				for _, a := range algorithm.For(kind) {
					for _, count := range []int{0, 1, 2*slab/width + 3} {
						c.Count, c.InPlace = count, false
						f.run(c, recorderOf(a))
					}
					if s.Folds && !s.SrcCut || kind == coll.Alltoall {
						c.InPlace = true
						f.run(c, recorderOf(a))
					}
				}
			}
		})
	}
}

func TestDeviceOperands(t *testing.T) {
	for name, place := range map[string]hosts{"own hosts": p2ptest.OnOwnHosts, "neighbours": p2ptest.Neighbours} {
		for _, side := range []string{settings.Host, settings.Device} {
			t.Run(name+", "+side, func(t *testing.T) {
				gpu := colltest.OpenGPU(t, 0)
				f := newFixture(t, place, 3, slab)
				f.policy = colltest.Policy(side)
				memory := []colltest.Memory{gpu.Exportable, colltest.Heap, gpu.Managed}
				c := allreduce(deviceLanes*slab+width, memory...) // so that a lane takes a second slab
				c.InPlace = true
				f.run(c, doubling)
				for rank, got := range f.sides {
					if got.String() != side {
						t.Errorf("rank %d folded on the side %v", rank, got)
					}
				}
				for _, kind := range []coll.Kind{coll.ReduceScatterv, coll.Alltoall} {
					f.run(colltest.Case{Kind: kind, Count: slab/width + 1, Memory: memory}, named(kind, settings.Doubling))
				}
			})
		}
	}
}
