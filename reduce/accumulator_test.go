package reduce_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/seed"
	"github.com/gompirun/gompi/reduce"
)

func TestSumMergesAccumulatorsOfAnySplit(t *testing.T) {
	const n = 400
	r := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	inputs := slices.Concat(exacttest.Hard(r, exact.Float64s, n), exacttest.Hard(r, exact.Float64Products, n))
	for parts := 1; parts <= 9; parts++ {
		srcs := make([][]reduce.Accumulator, parts)
		for i := range srcs {
			srcs[i] = make([]reduce.Accumulator, len(inputs))
		}
		for i, in := range inputs {
			for k, part := range in.Split(r, parts) {
				if in.Y == nil {
					srcs[k][i].Add(part.X...)
				} else if err := srcs[k][i].AddProducts(part.X, part.Y); err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := reduce.Apply(reduce.Sum, srcs[0], srcs...); err != nil {
			t.Fatal(err)
		}
		for i, in := range inputs {
			if err := in.Sum().Check(opaque.Unwrap(&srcs[0][i])); err != nil {
				t.Errorf("%v, in %d parts: %v", in, parts, err)
			}
		}
	}
}

func TestAccumulatorRefusals(t *testing.T) {
	sums := make([]reduce.Accumulator, 1)
	sums[0].Add(7)
	if err := sums[0].AddProducts([]float64{1, 2}, []float64{3}); err == nil || !strings.Contains(err.Error(), "x has 2 elements and y has 1") {
		t.Errorf("two lengths give the error %v", err)
	}
	if err := reduce.Apply(reduce.Max, sums, sums, sums); err == nil || !strings.Contains(err.Error(), "reduce.Accumulator") {
		t.Errorf("Max gives the error %v", err)
	}
	if got := sums[0].Float64(); got != 7 {
		t.Errorf("after the errors the sum is %v, want 7", got)
	}
}

func TestAccumulatorIsAsDocumented(t *testing.T) {
	if typ := reflect.TypeFor[reduce.Accumulator](); typ.Size() != 1152 || typ.Comparable() {
		t.Errorf("it takes %d bytes, and comparable is %v", typ.Size(), typ.Comparable())
	}
	x := make([]float64, 1000)
	allocations := testing.AllocsPerRun(10, func() {
		var a reduce.Accumulator
		a.Add(1, 2)
		a.Add(x...)
		if err := a.AddProducts(x, x); err != nil || a.Float64() != 3 {
			t.Errorf("the sum is %v, and the error %v", a.Float64(), err)
		}
	})
	if allocations != 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

func TestAccumulatorUsesTheActiveLevel(t *testing.T) {
	const n = 512
	var a reduce.Accumulator
	for name, add := range map[string]func(x []float64){
		"Add":         func(x []float64) { a.Add(x...) },
		"AddProducts": func(x []float64) { _ = a.AddProducts(x, x) },
	} {
		access := foldtest.FirstAccess(8*n, func(p unsafe.Pointer) { add(unsafe.Slice((*float64)(p), n)) })
		if level := fold.Active(); access.In(level.String()+"Load") != (level != fold.None) {
			t.Errorf("at level %v, %s first reads in %v", level, name, access.Stack)
		}
	}
}
