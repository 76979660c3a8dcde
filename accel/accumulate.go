package accel

import (
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// Accumulate adds the elements of x to a, as [reduce.Accumulator.Add] does, for a buffer in any kind of
// memory. Work queued on x must be complete. The bandwidth model picks the host or the device for the
// arithmetic, unless GOMPI_OFFLOAD says which. After an error a is unchanged.
func Accumulate[T float32 | float64](a *reduce.Accumulator, x Buffer[T]) error {
	return describe("accumulate", accumulate[T](a, x.view()))
}

// AccumulateProducts is [Accumulate] for the products of the elements of x and y, which are equally long.
// They may be in different kinds of memory, and may overlap.
func AccumulateProducts[T float32 | float64](a *reduce.Accumulator, x, y Buffer[T]) error {
	return describe("accumulate products", accumulate[T](a, x.view(), y.view()))
}

func accumulate[T float32 | float64](a *reduce.Accumulator, operands ...offload.View) error {
	if a == nil {
		return errors.New("the accumulator is nil")
	}
	terms, err := offload.TermsOf[T](operands...)
	if err != nil {
		return err
	}
	policy, err := offload.ProcessPolicy()
	if err == nil {
		_, err = offload.Accumulate(policy, opaque.Unwrap(a), &terms, func() error { return nil })
	}
	return err
}
