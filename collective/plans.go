package collective

import (
	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/reduce"
)

// PlanAllreduce returns the plan of a call of [Allreduce].
func PlanAllreduce[T any](c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return folding(new(arguments), coll.Allreduce, dst, src, op, 0).plan(c)
}

// PlanAllreduceMany returns the plan of a call of [AllreduceMany]. It does not keep the two slices.
func PlanAllreduceMany[T any](c *comm.Comm, dsts, srcs []accel.Buffer[T], op reduce.Op) (*Plan, error) {
	a := fusing[T](new(arguments), op)
	if a.err == nil {
		a.err = a.call.Fuse(viewsOf(dsts), viewsOf(srcs))
	}
	return a.plan(c)
}

// PlanAllreduceWide returns the plan of a call of [AllreduceWide].
func PlanAllreduceWide[T any](c *comm.Comm, dst accel.Buffer[float32], src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return widening(new(arguments), coll.Allreduce, dst, src, op).plan(c)
}

// PlanReduceScatterWide returns the plan of a call of [ReduceScatterWide].
func PlanReduceScatterWide[T any](c *comm.Comm, dst accel.Buffer[float32], src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return widening(new(arguments), coll.ReduceScatter, dst, src, op).plan(c)
}

// PlanReduce returns the plan of a call of [Reduce].
func PlanReduce[T any](c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op, root int) (*Plan, error) {
	return folding(new(arguments), coll.Reduce, dst, src, op, root).plan(c)
}

// PlanReduceScatter returns the plan of a call of [ReduceScatter].
func PlanReduceScatter[T any](c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return folding(new(arguments), coll.ReduceScatter, dst, src, op, 0).plan(c)
}

// PlanReduceScatterv returns the plan of a call of [ReduceScatterv].
func PlanReduceScatterv[T any](c *comm.Comm, dst, src accel.Buffer[T], counts []int, op reduce.Op) (*Plan, error) {
	return folding(counted(nil, counts), coll.ReduceScatterv, dst, src, op, 0).plan(c)
}

// PlanScan returns the plan of a call of [Scan].
func PlanScan[T any](c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return folding(new(arguments), coll.Scan, dst, src, op, 0).plan(c)
}

// PlanExscan returns the plan of a call of [Exscan].
func PlanExscan[T any](c *comm.Comm, dst, src accel.Buffer[T], op reduce.Op) (*Plan, error) {
	return folding(new(arguments), coll.Exscan, dst, src, op, 0).plan(c)
}

// PlanBarrier returns the plan of a call of [Barrier].
func PlanBarrier(c *comm.Comm) (*Plan, error) {
	return (&arguments{call: call.Call{Kind: coll.Barrier}}).plan(c)
}

// PlanBcast returns the plan of a call of [Bcast].
func PlanBcast[T any](c *comm.Comm, buf accel.Buffer[T], root int) (*Plan, error) {
	return moving(new(arguments), coll.Bcast, buf, buf, root).plan(c)
}

// PlanGather returns the plan of a call of [Gather].
func PlanGather[T any](c *comm.Comm, dst, src accel.Buffer[T], root int) (*Plan, error) {
	return moving(new(arguments), coll.Gather, dst, src, root).plan(c)
}

// PlanGatherv returns the plan of a call of [Gatherv].
func PlanGatherv[T any](c *comm.Comm, dst, src accel.Buffer[T], counts []int, root int) (*Plan, error) {
	return moving(counted(counts, nil), coll.Gatherv, dst, src, root).plan(c)
}

// PlanScatter returns the plan of a call of [Scatter].
func PlanScatter[T any](c *comm.Comm, dst, src accel.Buffer[T], root int) (*Plan, error) {
	return moving(new(arguments), coll.Scatter, dst, src, root).plan(c)
}

// PlanScatterv returns the plan of a call of [Scatterv].
func PlanScatterv[T any](c *comm.Comm, dst, src accel.Buffer[T], counts []int, root int) (*Plan, error) {
	return moving(counted(nil, counts), coll.Scatterv, dst, src, root).plan(c)
}

// PlanAllgather returns the plan of a call of [Allgather].
func PlanAllgather[T any](c *comm.Comm, dst, src accel.Buffer[T]) (*Plan, error) {
	return moving(new(arguments), coll.Allgather, dst, src, 0).plan(c)
}

// PlanAllgatherv returns the plan of a call of [Allgatherv].
func PlanAllgatherv[T any](c *comm.Comm, dst, src accel.Buffer[T], counts []int) (*Plan, error) {
	return moving(counted(counts, nil), coll.Allgatherv, dst, src, 0).plan(c)
}

// PlanAlltoall returns the plan of a call of [Alltoall].
func PlanAlltoall[T any](c *comm.Comm, dst, src accel.Buffer[T]) (*Plan, error) {
	return moving(new(arguments), coll.Alltoall, dst, src, 0).plan(c)
}

// PlanAlltoallv returns the plan of a call of [Alltoallv].
func PlanAlltoallv[T any](c *comm.Comm, dst, src accel.Buffer[T], dstCounts, srcCounts []int) (*Plan, error) {
	return moving(counted(dstCounts, srcCounts), coll.Alltoallv, dst, src, 0).plan(c)
}
