package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
)

// Barrier returns once all ranks have called it.
func Barrier(ctx context.Context, c *comm.Comm) error {
	return (&arguments{call: call.Call{Kind: coll.Barrier}}).run(ctx, c)
}

// Bcast copies the root's buf to that of every other rank.
func Bcast[T any](ctx context.Context, c *comm.Comm, buf accel.Buffer[T], root int) error {
	return moving(new(arguments), coll.Bcast, buf, buf, root).run(ctx, c)
}

// Gather copies the src of rank r to block r of the root's dst.
func Gather[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], root int) error {
	return moving(new(arguments), coll.Gather, dst, src, root).run(ctx, c)
}

// Gatherv is [Gather] with counts[r] elements from rank r. Only the root uses counts.
func Gatherv[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], counts []int, root int) error {
	return moving(counted(counts, nil), coll.Gatherv, dst, src, root).run(ctx, c)
}

// Scatter copies block r of the root's src to the dst of rank r.
func Scatter[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], root int) error {
	return moving(new(arguments), coll.Scatter, dst, src, root).run(ctx, c)
}

// Scatterv is [Scatter] with counts[r] elements for rank r. Only the root uses counts.
func Scatterv[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], counts []int, root int) error {
	return moving(counted(nil, counts), coll.Scatterv, dst, src, root).run(ctx, c)
}

// Allgather copies the src of rank r to block r of every rank's dst.
func Allgather[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T]) error {
	return moving(new(arguments), coll.Allgather, dst, src, 0).run(ctx, c)
}

// Allgatherv is [Allgather] with counts[r] elements from rank r. All ranks pass the same counts.
func Allgatherv[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], counts []int) error {
	return moving(counted(counts, nil), coll.Allgatherv, dst, src, 0).run(ctx, c)
}

// Alltoall copies block j of the src of rank i to block i of the dst of rank j.
func Alltoall[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T]) error {
	return moving(new(arguments), coll.Alltoall, dst, src, 0).run(ctx, c)
}

// Alltoallv is [Alltoall] with dstCounts[r] elements from rank r, and srcCounts[r] for it. In
// place, the two are equal.
func Alltoallv[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], dstCounts, srcCounts []int) error {
	return moving(counted(dstCounts, srcCounts), coll.Alltoallv, dst, src, 0).run(ctx, c)
}
