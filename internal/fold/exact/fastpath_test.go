package exact_test

import (
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/fold/foldtest"
)

// atEveryLevel runs a test on each kind of terms, at each level that this CPU runs.
func atEveryLevel(t *testing.T, test func(t *testing.T, level fold.Level, terms exact.Terms)) {
	for _, level := range fold.Levels() {
		for terms := range exact.Kinds {
			t.Run(level.String()+"/"+terms.String(), func(t *testing.T) {
				if terms == exact.Float64Products && !exact.HasFMA {
					t.Skip("the CPU has no fused multiply-add")
				}
				test(t, level, terms)
			})
		}
	}
}

func TestOrdinaryDataTakesOnePassABlock(t *testing.T) {
	const blocks, tail = 8, 5
	atEveryLevel(t, func(t *testing.T, level fold.Level, terms exact.Terms) {
		in := exacttest.Ordinary(rand.New(rand.NewPCG(1, 2)), terms, blocks*exact.BlockTerms+tail)
		for i := 0; i < len(in.X); i += 7 {
			in.X[i] = 0 // its product is small, but has not underflowed
		}
		want := blocks
		if terms == exact.Float64Products {
			want *= 2 // for the errors
		}
		if passes, singly := add(new(exact.Sum), level, in); passes != want || singly != tail {
			t.Errorf("%d passes and %d terms one at a time, want %d and %d", passes, singly, want, tail)
		}
	})
}

func TestOnlyTheFirstBlockOfZerosIsAdded(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, level fold.Level, terms exact.Terms) {
		zeros := make([]float64, 8*exact.BlockTerms)
		if passes, singly := add(new(exact.Sum), level, exacttest.Input{Terms: terms, X: zeros, Y: zeros}); passes != 0 || singly != exact.BlockTerms {
			t.Errorf("%d passes and %d terms one at a time, want 0 and %d", passes, singly, exact.BlockTerms)
		}
	})
}

func TestAnOutlierCostsOneMorePass(t *testing.T) {
	for _, level := range fold.Levels() {
		in := exacttest.Ordinary(rand.New(rand.NewPCG(1, 2)), exact.Float64s, 4*exact.BlockTerms)
		in.X[5], in.X[len(in.X)-5] = 1e300, 1e-250
		if passes, singly := add(new(exact.Sum), level, in); passes != 6 || singly != 0 {
			t.Errorf("at level %v: %d passes and %d terms one at a time, want 6 and 0", level, passes, singly)
		}
	}
}

func TestValuesWithSubnormalRemaindersAreNotSplit(t *testing.T) {
	for _, level := range fold.Levels() {
		in := exacttest.Ordinary(rand.New(rand.NewPCG(1, 2)), exact.Float64s, exact.BlockTerms)
		for i := range in.X {
			in.X[i] *= 1e-300
		}
		if passes, singly := add(new(exact.Sum), level, in); passes != 0 || singly != len(in.X) {
			t.Errorf("at level %v: %d passes and %d terms one at a time, want 0 and %d", level, passes, singly, len(in.X))
		}
	}
}

func TestWideDataIsRarelySplit(t *testing.T) {
	for _, level := range fold.Levels() {
		in := exacttest.Wide(rand.New(rand.NewPCG(1, 2)), exact.Float64s, 2*(exact.BlockTerms+exact.SkippedTerms), 2000)
		s := new(exact.Sum)
		if passes, singly := add(s, level, in); passes != 2*exact.MaxPasses(level) || singly != len(in.X) {
			t.Errorf("at level %v: %d passes and %d terms one at a time, want %d and %d", level, passes, singly, 2*exact.MaxPasses(level), len(in.X))
		}
		if err := in.Sum().Check(s); err != nil {
			t.Errorf("at level %v: %v", level, err)
		}
	}
}

func TestEachLevelRunsItsOwnCode(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, level fold.Level, terms exact.Terms) {
		access := foldtest.FirstAccess(8*exact.BlockTerms, func(p unsafe.Pointer) { new(exact.Sum).Add(level, terms, p, p, exact.BlockTerms) })
		want := level.String() + "Load"
		if level == fold.None {
			want = "portableLoad"
		}
		if !access.In(want) {
			t.Errorf("the terms are first read in %v, want %s", access.Stack, want)
		}
	})
}
