// Package exact adds floats and their products without rounding.
//
// A Sum is a fixed-point number that is wide enough for any product of two float64s. It consists of limbs, which package
// fold adds like any other element, so sums are merged by an ordinary reduction. The caller owns all operands, and none is
// kept. One goroutine at a time may change a Sum.
package exact
