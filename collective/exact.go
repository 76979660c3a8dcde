package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// ExactSum returns the sum of the elements of x on all ranks, rounded once. The result does not
// depend on the number of ranks, or on how the elements are split among them. Ranks may pass
// different numbers of elements, or none.
//
// [github.com/gompirun/gompi/reduce.Accumulator.Float64] says what happens to NaN, infinities and
// zeros. To make many sums in one call, pass accumulators to [Allreduce].
func ExactSum[T float32 | float64](ctx context.Context, c *comm.Comm, x accel.Buffer[T]) (float64, error) {
	return exactly[T](ctx, c, call.ExactSum, *opaque.Unwrap(&x))
}

// ExactDot is [ExactSum] of the products of the elements of x and y, which are not rounded. On each rank x and y
// are equally long. They may be in different kinds of memory, and may overlap.
func ExactDot[T float32 | float64](ctx context.Context, c *comm.Comm, x, y accel.Buffer[T]) (float64, error) {
	return exactly[T](ctx, c, call.ExactDot, *opaque.Unwrap(&x), *opaque.Unwrap(&y))
}

func exactly[T float32 | float64](ctx context.Context, c *comm.Comm, variant call.Variant, operands ...offload.View) (float64, error) {
	inner := opaque.Unwrap(c)
	terms, err := offload.TermsOf[T](operands...)
	if err != nil {
		return 0, inner.CallError(variant.String(), err)
	}
	return inner.ExactSum(ctx, variant, &terms)
}
