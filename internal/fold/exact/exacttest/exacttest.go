// Package exacttest makes inputs for tests of exact sums, and checks the results against math/big.
//
// An Input does not change once it is made, so everything here may run concurrently.
package exacttest

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/exact"
)

// Input is the operands of a sum. Their elements are values of the type that Terms has.
type Input struct {
	Name  string
	Terms exact.Terms
	X, Y  []float64 // Y is nil unless the terms are products
}

func (in Input) String() string { return fmt.Sprintf("%d %v, %s", len(in.X), in.Terms, in.Name) }

// Slice returns the terms from lo up to hi.
func (in Input) Slice(lo, hi int) Input {
	in.X = in.X[lo:hi]
	if in.Y != nil {
		in.Y = in.Y[lo:hi]
	}
	return in
}

// Split cuts the input at random into consecutive parts, of which some may be empty.
func (in Input) Split(r *rand.Rand, parts int) []Input {
	cuts := []int{0, len(in.X)}
	for len(cuts) <= parts {
		if r.IntN(4) == 0 {
			cuts = append(cuts, cuts[r.IntN(len(cuts))])
		} else {
			cuts = append(cuts, r.IntN(len(in.X)+1))
		}
	}
	slices.Sort(cuts)
	split := make([]Input, parts)
	for i := range split {
		split[i] = in.Slice(cuts[i], cuts[i+1])
	}
	return split
}

// Elements returns a copy of an operand with elements of type T.
func Elements[T float32 | float64](operand []float64) []T {
	elements := make([]T, len(operand))
	for i, x := range operand {
		elements[i] = T(x)
	}
	return elements
}

// Bytes returns copies of the operands as they are in memory.
func (in Input) Bytes() (x, y []byte) {
	if in.Terms.Width() == 4 {
		return bytesOf[float32](in.X), bytesOf[float32](in.Y)
	}
	return bytesOf[float64](in.X), bytesOf[float64](in.Y)
}

func bytesOf[T float32 | float64](operand []float64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(Elements[T](operand)))), len(operand)*int(unsafe.Sizeof(T(0))))
}

// precision is more bits than any sum of products has.
const precision = 4400

// Result is the sum of an Input.
type Result struct {
	Rounded float64
	finite  *big.Float // the sum of the finite terms
	others  float64    // and that of the others
}

// Sum adds the terms with math/big, whose zeros have the signs of IEEE 754.
func (in Input) Sum() Result {
	sum, next := new(big.Float).SetPrec(precision), new(big.Float).SetPrec(precision)
	if len(in.X) > 0 {
		sum.Neg(sum) // -0 is the identity of addition
	}
	var a, b, term big.Float
	term.SetPrec(2 * 53)
	others := 0.0
	for i, x := range in.X {
		y := 1.0
		if in.Y != nil {
			y = in.Y[i]
		}
		if math.IsNaN(x) || math.IsInf(x, 0) || math.IsNaN(y) || math.IsInf(y, 0) {
			others += x * y
			continue
		}
		sum, next = next.Add(sum, term.Mul(a.SetFloat64(x), b.SetFloat64(y))), sum
	}
	return newResult(sum, others)
}

func newResult(finite *big.Float, others float64) Result {
	rounded, _ := finite.Float64()
	if others != 0 {
		rounded = others
	}
	return Result{rounded, finite, others}
}

// Times returns the sum of n > 0 copies of the input.
func (r Result) Times(n int64) Result {
	return newResult(new(big.Float).Mul(r.finite, new(big.Float).SetInt64(n)), r.others)
}

// CheckRounded returns an error unless got has the bits of the rounded sum, or both are NaN.
func (r Result) CheckRounded(got float64) error {
	if math.Float64bits(got) != math.Float64bits(r.Rounded) && (!math.IsNaN(got) || !math.IsNaN(r.Rounded)) {
		return fmt.Errorf("the sum is %x, want %x", got, r.Rounded)
	}
	return nil
}

// Check is CheckRounded that also compares the bits which rounding drops.
func (r Result) Check(s *exact.Sum) error {
	if err := r.CheckRounded(s.Float64()); err != nil {
		return err
	}
	if got := valueOf(s); got.Cmp(r.finite) != 0 {
		return fmt.Errorf("the sum rounds to %x as it should, but is off by %x", r.Rounded, got.Sub(got, r.finite).SetPrec(53))
	}
	return nil
}

// valueOf reads the digits of a sum in the layout that devices write.
func valueOf(s *exact.Sum) *big.Float {
	const digits, unitExponent = 67, -2148
	limbs, value := (*[digits]exact.Limb)(unsafe.Pointer(s)), new(big.Int)
	for i := digits - 1; i >= 0; i-- {
		value.Add(value, big.NewInt(limbs[i].Hi)).Lsh(value, 64).Add(value, new(big.Int).SetUint64(limbs[i].Lo))
	}
	f := new(big.Float).SetPrec(precision).SetInt(value)
	return f.SetMantExp(f, unitExponent)
}
