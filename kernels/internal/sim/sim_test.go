package sim_test

import (
	"sync"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/sys/race"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/kernels/expr"
)

func pointers(operands ...[]byte) (all []unsafe.Pointer) {
	for _, b := range operands {
		all = append(all, unsafe.Pointer(&b[0]))
	}
	return all
}

func TestConcurrentUse(t *testing.T) {
	k := exprtest.Random(1)
	var users sync.WaitGroup
	for seed := range uint64(8) {
		srcs := [][]byte{operand(k, 3000, seed), operand(k, 3000, seed+1), operand(k, 3000, seed+2)}
		want := foldtest.Reference(k, fold.Pass{}, srcs)
		users.Go(func() {
			for range 10 {
				if err := foldtest.Diff(foldtest.Reference(k, fold.Pass{}, srcs), want, k, false); err != nil {
					t.Error(err)
				}
			}
		})
	}
	users.Wait()
}

func TestNoAllocation(t *testing.T) {
	for _, k := range exprtest.Samples() {
		all := pointers(operand(k, 3000, 0), operand(k, 3000, 1), operand(k, 3000, 2))
		if n := testing.AllocsPerRun(100, func() { k.Fold(fold.Pass{}, all[:1], all, 3000) }); n > 0 && !race.Enabled {
			t.Errorf("%s: %v allocations", k.Name, n)
		}
	}
}

func TestArithmeticUsesTheVectorRoutines(t *testing.T) {
	if fold.Active() == fold.None {
		t.Skip("no SIMD level is active")
	}
	k := exprtest.Kernel[float32](expr.MustDefine("add", expr.Value[float32].Add))
	dsts := pointers(operand(k, 1024, 0))
	a := foldtest.FirstAccess(4096, func(src unsafe.Pointer) { k.Fold(fold.Pass{}, dsts, []unsafe.Pointer{src, src}, 1024) })
	if !a.In("simd." + fold.Active().String()) {
		t.Errorf("the sources were read by %v", a.Stack)
	}
}
