package reduce

import (
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Accumulator is a sum of floats and of their products that is not rounded until it is read. Its
// value therefore does not depend on the order or the grouping of the terms. The zero Accumulator is
// an empty sum.
//
// [Sum] merges accumulators, in [Apply] and in any collective, so that many exact sums can share
// one call. An Accumulator takes 1,152 bytes, has no pointers, and may be copied. It cannot be
// compared with ==, since one value has many representations. Only one goroutine at a time may
// change it.
type Accumulator struct {
	_ [0][]float64 // keeps it from being compared
	accumulatorBox
}

type accumulatorBox = opaque.Box[exact.Sum]

// Add adds the values. A long slice is added several times as fast as its elements one by one.
func (a *Accumulator) Add(xs ...float64) {
	opaque.Unwrap(a).Add(fold.Active(), exact.Float64s, unsafe.Pointer(unsafe.SliceData(xs)), nil, len(xs))
}

// AddProducts adds x[i] * y[i] for each i. The products are not rounded, and neither overflow nor
// underflow. If the lengths differ, it returns an error and adds nothing.
func (a *Accumulator) AddProducts(x, y []float64) error {
	if len(x) != len(y) {
		return fmt.Errorf("reduce.Accumulator.AddProducts: x has %d elements and y has %d", len(x), len(y))
	}
	opaque.Unwrap(a).Add(fold.Active(), exact.Float64Products, unsafe.Pointer(unsafe.SliceData(x)), unsafe.Pointer(unsafe.SliceData(y)), len(x))
	return nil
}

// Float64 returns the float64 that is nearest to the sum, with ties to even, and leaves the sum as it is.
//
// The result is NaN if a term is NaN or infinity times zero, or if there are infinities of both signs.
// Otherwise it is infinite if a term is, or if the whole sum is too large. It is -0 if there are terms
// and all are -0, or if the sum is negative and rounds to zero.
//
// An Accumulator has room for 2^62 terms. If repeated merging exceeds that, the result is NaN.
func (a *Accumulator) Float64() float64 { return opaque.Unwrap(a).Float64() }
