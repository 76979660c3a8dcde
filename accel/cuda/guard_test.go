package cuda

import (
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

var cuGraphGetNodes = need("cuGraphGetNodes")

// launches returns how many nodes queue would add to a graph.
func (r fixture) launches(queue func() error) int {
	s := r.stream.(*stream)
	r.must(s.BeginCapture())
	r.must(queue())
	c := begin(s.device.context)
	c.do(cuStreamEndCapture, s.handle, ref(&c.out[1]))
	c.do(cuGraphGetNodes, c.out[1], 0, ref(&c.out[4]))
	c.do(cuGraphDestroy, c.out[1])
	nodes := int(c.out[4])
	r.must(c.end())
	return nodes
}

func TestSumsAndMovesAreOneLaunchWithTheirGuard(t *testing.T) {
	r := newFixture(t)
	r.must(r.device.LoadBuiltIn())
	x := r.operands(2, 4096)
	g := driver.Guard{Words: r.alloc(driver.PinnedMemory, driver.GuardLine).Addr, State: r.operands(1, driver.GuardStateSize(1))[0], Ranks: 1}
	for code, want := range map[fold.Code]int{fold.Sum: 1, fold.Avg: 1, fold.Max: 3} {
		for _, kind := range []fold.Kind{fold.Float32, fold.BFloat16} {
			k := kernel(t, kind, code)
			if got := r.launches(func() error { return r.stream.Guarded(g, 1).Fold(k, fold.Pass{Ranks: 2}, x, x, 100) }); got != want {
				t.Errorf("%s of %s is %d launches, want %d", k.Name, k.Type.Name, got, want)
			}
		}
	}
	wide, err := kernel(t, fold.BFloat16, fold.Avg).Wide()
	r.must(err)
	if got := r.launches(func() error { return r.stream.Guarded(g, 1).Fold(wide, fold.Pass{Ranks: 2}, x[:1], x[1:], 100) }); got != 1 {
		t.Errorf("a wide average is %d launches, want 1", got)
	}
	list := driver.List{Dsts: 1, Srcs: 1, Counts: []int{100, 100}, Operands: []driver.Addr{x[0], x[0], x[1], x[1]}}
	if got := r.launches(func() error {
		return r.stream.Guarded(g, 1).FoldList(kernel(t, fold.Float32, fold.Sum), fold.Pass{}, &list)
	}); got != 1 {
		t.Errorf("the sum of a list is %d launches, want 1", got)
	}
	if got := r.launches(func() error { return r.stream.Guarded(g, 1).Move([]driver.Move{{Size: 100, Srcs: 1, Dsts: 1}}, x) }); got != 1 {
		t.Errorf("a move is %d launches, want 1", got)
	}
}
