package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// Allreduce combines the src of all ranks with op, element by element, into the dst of
// every rank. dst and src are equally long.
func Allreduce[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return folding(new(arguments), coll.Allreduce, dst, src, op, 0).run(ctx, c)
}

// AllreduceValue is [Allreduce] of one value.
func AllreduceValue[T any](ctx context.Context, c *comm.Comm, value T, op reduce.Op) (T, error) {
	x := []T{value}
	err := Allreduce(ctx, c, accel.Host(x), accel.Host(x), op)
	return x[0], err
}

// AllreduceMany is [Allreduce] from each of srcs to the buffer of dsts with the same index, as one
// call. The results have the bits of separate calls. All ranks pass equally many buffers, at most
// 65,536, and the same lengths. A destination may be its own source, and overlaps no other buffer.
//
// The buffers may be in any kinds of memory. Where the ranks can map each other's, they are
// reduced where they are, on a GPU by one kernel.
func AllreduceMany[T any](ctx context.Context, c *comm.Comm, dsts, srcs []accel.Buffer[T], op reduce.Op) error {
	a, inner := fusing[T](new(arguments), op), opaque.Unwrap(c)
	if a.err != nil {
		return inner.CallError(a.call.Name(), a.err)
	}
	return inner.RunFused(ctx, &a.call, viewsOf(dsts), viewsOf(srcs))
}

// AllreduceWide is [Allreduce] of 16- or 8-bit floats without its final rounding: dst gets the
// float32 result. op is a built-in operator or a [reduce.ScaledSum]. dst and src have equally
// many elements, and do not overlap.
func AllreduceWide[T any](ctx context.Context, c *comm.Comm, dst accel.Buffer[float32], src accel.Buffer[T], op reduce.Op) error {
	return widening(new(arguments), coll.Allreduce, dst, src, op).run(ctx, c)
}

// Reduce is [Allreduce] with a result on the root alone.
func Reduce[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op, root int) error {
	return folding(new(arguments), coll.Reduce, dst, src, op, root).run(ctx, c)
}

// ReduceScatter is [Allreduce] in which each rank gets only its own block of the result. src
// has a block as long as dst for each rank.
func ReduceScatter[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return folding(new(arguments), coll.ReduceScatter, dst, src, op, 0).run(ctx, c)
}

// ReduceScatterWide is [ReduceScatter] with the float32 result of [AllreduceWide].
func ReduceScatterWide[T any](ctx context.Context, c *comm.Comm, dst accel.Buffer[float32], src accel.Buffer[T], op reduce.Op) error {
	return widening(new(arguments), coll.ReduceScatter, dst, src, op).run(ctx, c)
}

// ReduceScatterv is [ReduceScatter] with counts[r] elements in the block of rank r. All ranks
// pass the same counts.
func ReduceScatterv[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], counts []int, op reduce.Op) error {
	return folding(counted(nil, counts), coll.ReduceScatterv, dst, src, op, 0).run(ctx, c)
}

// Scan gives rank r what [Allreduce] would among ranks 0 to r.
func Scan[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return folding(new(arguments), coll.Scan, dst, src, op, 0).run(ctx, c)
}

// Exscan gives rank r what [Allreduce] would among ranks 0 to r-1. Rank 0 does not use dst.
func Exscan[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return folding(new(arguments), coll.Exscan, dst, src, op, 0).run(ctx, c)
}
