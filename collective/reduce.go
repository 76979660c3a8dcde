package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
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

// Reduce is [Allreduce] with a result on the root alone.
func Reduce[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op, root int) error {
	return folding(new(arguments), coll.Reduce, dst, src, op, root).run(ctx, c)
}

// ReduceScatter is [Allreduce] in which each rank gets only its own block of the result. src
// has a block as long as dst for each rank.
func ReduceScatter[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return folding(new(arguments), coll.ReduceScatter, dst, src, op, 0).run(ctx, c)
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
