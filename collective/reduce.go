package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/reduce"
)

// Allreduce combines the src of all ranks with op, element by element, into the dst of
// every rank. dst and src are equally long.
func Allreduce[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) error {
	return run(ctx, c, call.Allreduce, dst, src, op, 0)
}

// Reduce is [Allreduce] with a result on the root alone. The other ranks ignore dst, which
// may be the zero Buffer.
func Reduce[T any](ctx context.Context, c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op, root int) error {
	return run(ctx, c, call.Reduce, dst, src, op, root)
}

// Barrier returns once all ranks have called it.
func Barrier(ctx context.Context, c *comm.Comm) error {
	return (*communicator.Comm)(c).Run(ctx, &call.Call{Kind: call.Barrier})
}

func run[T any](ctx context.Context, c *comm.Comm, kind call.Kind, dst, src accel.Buffer[T], op reduce.Op, root int) error {
	inner := (*communicator.Comm)(c)
	kernel, err := fold.Resolve[T](fold.Op(op))
	if err != nil {
		return inner.Reject(kind, err)
	}
	return inner.Run(ctx, &call.Call{
		Kind: kind, Kernel: kernel, Count: src.Len(), Root: root,
		Dst: offload.Typed[T](dst).View(), Src: offload.Typed[T](src).View(),
	})
}
