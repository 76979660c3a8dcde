package intranode

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/settings"
)

// everyKind returns a case for each collective, and a second one in place for some of them.
func everyKind(size, count int, memory ...colltest.Memory) (cases []colltest.Case) {
	for kind := coll.Barrier; kind < coll.Kinds; kind++ {
		c, s := colltest.Case{Kind: kind, Count: count, Memory: memory}, kind.Shape()
		if s.Flow == coll.ToRoot || s.Flow == coll.FromRoot {
			c.Root = size - 1
		}
		cases = append(cases, c)
		if s.Folds && !s.SrcCut || kind == coll.Alltoall {
			c.InPlace = true
			cases = append(cases, c)
		}
	}
	return cases
}

func TestEveryCollectiveOnTheHost(t *testing.T) {
	for _, size := range []int{2, 3, 5} {
		t.Run(fmt.Sprint(size, " ranks"), func(t *testing.T) {
			f := newFixture(t, size, smallSizes)
			for _, count := range []int{0, 1, 150} {
				for _, c := range slices.Concat(everyKind(size, count), everyKind(size, count, f.shared...), everyKind(size, count, f.shared[0], colltest.Heap, colltest.Heap, colltest.Heap, colltest.Heap)) {
					if f.run(c).path == Declined {
						t.Errorf("%v was declined", c)
					}
				}
			}
		})
	}
}

// The blocks are long enough for vector copies, take several rounds and pieces, and end off a cache line.
func TestEveryCollectiveGivesTheSameNearAndFar(t *testing.T) {
	for _, size := range []int{2, 3} {
		f := newFixture(t, size)
		for _, far := range []bool{false, true} {
			f.setFar(far)
			for _, c := range slices.Concat(everyKind(size, 33<<10+3), everyKind(size, 33<<10+3, f.shared...)) {
				f.run(c)
			}
		}
	}
}

func TestReductionsOnEachHostPath(t *testing.T) {
	for _, size := range []int{2, 3} {
		for _, algorithm := range []string{settings.Whole, settings.Sliced} {
			t.Run(fmt.Sprint(size, " ranks, ", algorithm), func(t *testing.T) {
				f := newFixture(t, size, smallSizes, withAlgorithm(algorithm))
				for _, count := range []int{1, 64, 65, 401} {
					for _, c := range append(everyKind(size, count), everyKind(size, count, f.shared...)...) {
						if reduces(c.Kind) && f.run(c).path.Algorithm() != algorithm {
							t.Errorf("%v took path %d", c, f.paths[0])
						}
					}
				}
			})
		}
	}
}

func TestEveryCollectiveIsOneKernelOnEachGPU(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	for path, memory := range map[Path][]colltest.Memory{OneGPU: in(first.Exportable, first.Pooled), EachGPU: in(first.Pooled, second.Exportable, second.Pooled)} {
		f := onDevices(t, 3)
		for _, c := range everyKind(3, 200, memory...)[1:] { // a barrier has no operands
			o := f.run(c, first, second)
			if o.path != path {
				t.Errorf("%v took path %d, want %d", c, o.path, path)
			}
			for _, w := range o.work {
				if w.Up+w.Down != 0 || w.Kernels > 1 || c.Kind.Shape().Folds && w.Within != 0 {
					t.Errorf("%v made the GPUs do %+v", c, o.work)
				}
			}
		}
	}
}

func TestEveryCollectiveIsStagedOnTheDevice(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	for _, memory := range [][]colltest.Memory{
		in(first.Unshared), in(first.Managed, first.Exportable, first.Unshared), in(first.Unshared, second.Managed), in(first.Exportable, second.Unshared),
	} {
		f := onDevices(t, 3, smallSizes)
		for _, count := range []int{1, 3*chunk/width + 1} {
			for _, c := range everyKind(3, count, memory...)[1:] {
				o := f.run(c, first, second)
				if first, second := o.work[0], o.work[1]; o.path != OneGPU && o.path != EachGPU || first.Up+first.Down+second.Up+second.Down != 0 {
					t.Errorf("%v took path %d, and the GPUs did %+v", c, o.path, o.work)
				}
			}
		}
	}
}

// A kernel takes 16 sources and 100 moves.
func TestMoreRanksThanOneKernelTakes(t *testing.T) {
	const ranks = 18
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, ranks)
	for kind, kernels := range map[coll.Kind]int64{coll.Alltoall: 4, coll.Allgather: 2, coll.ReduceScatter: ranks, coll.Exscan: ranks - 1} {
		c := colltest.Case{Kind: kind, Count: 5, InPlace: kind == coll.Exscan, Memory: in(gpu.Pooled)}
		if o := f.expect(c, OneGPU, 2, gpu); o.work[0].Kernels != kernels {
			t.Errorf("%v took %d kernels, want %d", c, o.work[0].Kernels, kernels)
		}
	}
}
