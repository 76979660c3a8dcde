package reduce_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/reduce"
)

var (
	nan       = math.NaN()
	inf       = math.Inf(1)
	minusZero = math.Copysign(0, -1)
)

// expect reduces vectors that each repeat one operand, at every SIMD level. They are as
// long as it takes to have both whole registers and a tail.
func expect[T any](t *testing.T, op reduce.Op, want T, operands ...T) {
	t.Helper()
	expectOver(t, 67, op, want, operands...)
}

// expectOver compares values as they print, so that NaN equals NaN and -0 is not 0.
func expectOver[T any](t *testing.T, n int, op reduce.Op, want T, operands ...T) {
	t.Helper()
	defer func(old fold.Level) { must(t, fold.SetLevel(old.String())) }(fold.Active())
	srcs := make([][]T, len(operands))
	for i, operand := range operands {
		srcs[i] = slices.Repeat([]T{operand}, n)
	}
	text := fmt.Sprint(want)
	for _, level := range fold.Levels() {
		must(t, fold.SetLevel(level.String()))
		dst := make([]T, n)
		must(t, reduce.Apply(op, dst, srcs...))
		if i := slices.IndexFunc(dst, func(got T) bool { return fmt.Sprint(got) != text }); i >= 0 {
			t.Errorf("%v of %T %v with %v: element %d of %d is %v, want %v", op, want, operands, level, i, n, dst[i], want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachOperatorIsItself(t *testing.T) {
	for op, want := range map[reduce.Op]int32{
		reduce.Sum: 17, reduce.Prod: -840, reduce.Min: -5, reduce.Max: 14, reduce.Avg: 4,
		reduce.And: 1, reduce.Or: 1, reduce.Xor: 0, reduce.BitAnd: 2, reduce.BitOr: -1, reduce.BitXor: 14 ^ -5 ^ 6 ^ 2,
	} {
		expect(t, op, want, 14, -5, 6, 2)
	}
	expect(t, reduce.And, false, true, false)
	expect(t, reduce.Or, true, true, true)
	expect(t, reduce.Xor, false, true, true)
	expect(t, reduce.Prod, -5+10i, 1+2i, 3+4i)
	expect[complex64](t, reduce.Avg, 2+3i, 1+2i, 3+4i)
}

func TestIntegersWrap(t *testing.T) {
	expect[uint8](t, reduce.Sum, 2, 5, 253)
	expect[int16](t, reduce.Sum, -32768, 16384, 16384)
	expect[int8](t, reduce.Prod, 44, 100, 3)
	expect[uint8](t, reduce.Avg, 22, 200, 100)
	expect[int64](t, reduce.Avg, -3, -3, -4)
}

func checkUnsigned[T uint8 | uint16 | uint32 | uint64 | uint | uintptr](t *testing.T) {
	most := ^T(0)
	for _, pair := range [][]T{{0, most}, {most, 0}} {
		expect(t, reduce.Min, 0, pair...)
		expect(t, reduce.Max, most, pair...)
	}
}

func TestUnsignedOrder(t *testing.T) {
	checkUnsigned[uint8](t)
	checkUnsigned[uint16](t)
	checkUnsigned[uint32](t)
	checkUnsigned[uint64](t)
	checkUnsigned[uint](t)
	checkUnsigned[uintptr](t)
}

func TestLogicalOperatorsGiveZeroOrOne(t *testing.T) {
	for _, op := range []reduce.Op{reduce.And, reduce.Or, reduce.Xor} {
		expect[int16](t, op, 1, 256)
		expect[int16](t, op, 0, 0)
	}
	expect[uint8](t, reduce.And, 1, 2, 4)
	expect[uint8](t, reduce.Xor, 0, 2, 4)
}

// floats lets one case run on every type of float.
type floats func(op reduce.Op, want float64, operands ...float64)

func floatsAs[T any](t *testing.T, from func(float32) T) floats {
	return func(op reduce.Op, want float64, operands ...float64) {
		t.Helper()
		converted := make([]T, len(operands))
		for i, operand := range operands {
			converted[i] = from(float32(operand))
		}
		expect(t, op, from(float32(want)), converted...)
	}
}

func everyFloat(t *testing.T) []floats {
	return []floats{
		floatsAs(t, func(f float32) float32 { return f }), floatsAs(t, func(f float32) float64 { return float64(f) }),
		floatsAs(t, reduce.NewFloat16), floatsAs(t, reduce.NewBFloat16),
		floatsAs(t, reduce.NewFloat8E4M3), floatsAs(t, reduce.NewFloat8E5M2),
	}
}

func TestNaNAndZerosDoNotDependOnPlace(t *testing.T) {
	for _, check := range everyFloat(t) {
		for at := range 4 {
			operands := slices.Insert([]float64{1, 3, 4}, at, nan)
			check(reduce.Min, nan, operands...)
			check(reduce.Max, nan, operands...)
		}
		for _, zeros := range [][]float64{{0, minusZero}, {minusZero, 0}} {
			check(reduce.Min, minusZero, zeros...)
			check(reduce.Max, 0, zeros...)
		}
	}
}

func TestAvgOfAnyNumberOfOperands(t *testing.T) {
	for count, want := range map[int]float64{3: 2, 5: 3, 6: 3.5, 7: 4, 15: 8} {
		operands := make([]float64, count)
		for i := range operands {
			operands[i] = float64(i + 1)
		}
		for _, check := range everyFloat(t) {
			check(reduce.Avg, want, operands...)
		}
	}
}

func TestBitsDoNotChangeWithLength(t *testing.T) {
	for _, n := range []int{1, 100_003} {
		expectOver[float32](t, n, reduce.Sum, 0, 1e8, 1, -1e8, 1)
	}
}

func TestNarrowFloatsAreRoundedOnce(t *testing.T) {
	for _, c := range []struct {
		check                  floats
		gap, largest, overflow float64 // from gap on, integers are 2 apart
	}{
		{floatsAs(t, reduce.NewFloat16), 2048, 65504, inf},
		{floatsAs(t, reduce.NewBFloat16), 256, 0x1.fep127, inf},
		{floatsAs(t, reduce.NewFloat8E4M3), 16, 448, nan},
		{floatsAs(t, reduce.NewFloat8E5M2), 8, 57344, inf},
	} {
		c.check(reduce.Sum, c.gap, c.gap, 1)
		c.check(reduce.Sum, c.gap+4, c.gap+2, 1)
		c.check(reduce.Sum, c.gap+2, c.gap, 1, 1)
		c.check(reduce.Sum, c.overflow, c.largest, c.largest)
		if c.largest < 1e6 { // or else float32 overflows too
			c.check(reduce.Sum, c.largest, c.largest, c.largest, -c.largest)
			c.check(reduce.Avg, c.largest, c.largest, c.largest)
		}
	}
}

func checkLoc[V int32 | int64 | int | float32 | float64](t *testing.T) {
	operands := []reduce.Loc[V]{{5, 9}, {2, 7}, {2, 3}, {5, 1}}
	for range 2 {
		expect(t, reduce.MinLoc, reduce.Loc[V]{2, 3}, operands...)
		expect(t, reduce.MaxLoc, reduce.Loc[V]{5, 1}, operands...)
		slices.Reverse(operands)
	}
}

func TestLoc(t *testing.T) {
	checkLoc[int32](t)
	checkLoc[int64](t)
	checkLoc[int](t)
	checkLoc[float32](t)
	checkLoc[float64](t)

	type loc = reduce.Loc[float64]
	for _, op := range []reduce.Op{reduce.MinLoc, reduce.MaxLoc} {
		expect(t, op, loc{nan, 2}, loc{1, 0}, loc{nan, 5}, loc{nan, 2}, loc{-inf, 1})
	}
	expect(t, reduce.MinLoc, loc{minusZero, 1}, loc{0, 0}, loc{minusZero, 1})
	expect(t, reduce.MaxLoc, loc{0, 1}, loc{minusZero, 0}, loc{0, 1})
}
