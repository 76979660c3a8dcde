package intranode

import (
	"fmt"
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
				for _, c := range everyKind(size, count) {
					if f.run(c).path == Declined {
						t.Errorf("%v was declined", c)
					}
				}
			}
		})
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

// Kernels do every collective but those with private lengths and an all-to-all in place.
func TestEveryCollectiveOnDevices(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	for path, memory := range map[Path][]colltest.Memory{OneGPU: in(first.Exportable), EachGPU: in(first.Exportable, second.Exportable)} {
		f := onDevices(t, 3)
		for _, c := range everyKind(3, 100, memory...)[1:] { // a barrier has no operands
			want := path
			if c.Kind.Shape().Lengths == coll.Private || c.Kind == coll.Alltoall && c.InPlace {
				want = Declined
			}
			o := f.run(c, first, second)
			if o.path != want {
				t.Errorf("%v took path %d, want %d", c, o.path, want)
			}
			for _, w := range o.work {
				if w.Up+w.Down+w.Within != 0 {
					t.Errorf("%v made copies: %+v", c, o.work)
				}
			}
		}
	}
}
