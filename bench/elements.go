package bench

import (
	"context"
	"maps"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// An element builds the loops that time the public functions for one element type. Each loop
// makes its call directly, so that it times nothing that a user's program would not run.
type element interface {
	apply(op reduce.Op, dst offload.View, srcs []offload.View) loop
	collective(ctx context.Context, c *comm.Comm, call call) loop
	plan(c *comm.Comm, call call) (*collective.Plan, error)
	pingpong(ctx context.Context, c *comm.Comm, call call) loop
	sendrecv(ctx context.Context, c *comm.Comm, call call) loop
	transfers(c *comm.Comm, call call) []comm.Transfer
}

var elements = map[fold.Kind]element{
	fold.Bool: elementOf[bool]{},
	fold.Int8: elementOf[int8]{}, fold.Int16: elementOf[int16]{}, fold.Int32: elementOf[int32]{}, fold.Int64: elementOf[int64]{},
	fold.Uint8: elementOf[uint8]{}, fold.Uint16: elementOf[uint16]{}, fold.Uint32: elementOf[uint32]{}, fold.Uint64: elementOf[uint64]{},
	fold.Float32: elementOf[float32]{}, fold.Float64: elementOf[float64]{},
	fold.Complex64: elementOf[complex64]{}, fold.Complex128: elementOf[complex128]{},
	fold.Float16: elementOf[reduce.Float16]{}, fold.BFloat16: elementOf[reduce.BFloat16]{},
	fold.Float8E4M3: elementOf[reduce.Float8E4M3]{}, fold.Float8E5M2: elementOf[reduce.Float8E5M2]{},
	fold.LocInt32: elementOf[reduce.Loc[int32]]{}, fold.LocInt64: elementOf[reduce.Loc[int64]]{},
	fold.LocFloat32: elementOf[reduce.Loc[float32]]{}, fold.LocFloat64: elementOf[reduce.Loc[float64]]{},
}

func allKinds() []fold.Kind { return slices.Sorted(maps.Keys(elements)) }

func allCodes() []fold.Code {
	var codes []fold.Code
	for code := fold.Invalid + 1; code < fold.User; code++ {
		codes = append(codes, code)
	}
	return codes
}

func opOf(k *fold.Kernel) reduce.Op { return opaque.WrapValue[reduce.Op](fold.Builtin(k.Code)) }

// A call is one rank's arguments to a collective, or to an exchange of messages.
type call struct {
	kind     coll.Kind
	op       reduce.Op
	dst, src offload.View
	fused    bool // they are lists, whose parts are the buffers
	wide     bool
	produce  bool // overwrite src first
	with     byte // the byte to overwrite it with
}

type elementOf[T any] struct{}

func (elementOf[T]) apply(op reduce.Op, dst offload.View, srcs []offload.View) loop {
	to, from := bufferOf[T](dst).Elems(), make([][]T, len(srcs))
	for i, src := range srcs {
		from[i] = bufferOf[T](src).Elems()
	}
	return func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			err = reduce.Apply(op, to, from...)
		}
		return err
	}
}

func (e elementOf[T]) collective(ctx context.Context, c *comm.Comm, call call) loop {
	if call.fused || call.wide {
		return e.variant(ctx, c, call)
	}
	dst, src, p := bufferOf[T](call.dst), bufferOf[T](call.src), call.producer()
	return func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			if call.produce {
				if err = p.produce(); err != nil {
					break
				}
			}
			switch call.kind {
			case coll.Allreduce:
				err = collective.Allreduce(ctx, c, dst, src, call.op)
			case coll.Reduce:
				err = collective.Reduce(ctx, c, dst, src, call.op, 0)
			case coll.ReduceScatter:
				err = collective.ReduceScatter(ctx, c, dst, src, call.op)
			case coll.Scan:
				err = collective.Scan(ctx, c, dst, src, call.op)
			case coll.Exscan:
				err = collective.Exscan(ctx, c, dst, src, call.op)
			case coll.Bcast:
				err = collective.Bcast(ctx, c, dst, 0)
			case coll.Gather:
				err = collective.Gather(ctx, c, dst, src, 0)
			case coll.Scatter:
				err = collective.Scatter(ctx, c, dst, src, 0)
			case coll.Allgather:
				err = collective.Allgather(ctx, c, dst, src)
			case coll.Alltoall:
				err = collective.Alltoall(ctx, c, dst, src)
			default:
				panic("bench: no loop for " + call.kind.String())
			}
		}
		return err
	}
}

// pingpong counts a round trip as a call. Rank 0 sends first.
func (elementOf[T]) pingpong(ctx context.Context, c *comm.Comm, call call) loop {
	dst, src, p := bufferOf[T](call.dst), bufferOf[T](call.src), call.producer()
	me, peer := c.Rank(), 1-c.Rank()
	return func(calls int) (err error) {
		for turn := 0; turn < 2*calls && err == nil; turn++ {
			if turn&1 != me {
				_, err = comm.Recv(ctx, c, dst, peer, 0)
				continue
			}
			if call.produce {
				if err = p.produce(); err != nil {
					break
				}
			}
			err = comm.Send(ctx, c, src, peer, 0)
		}
		return err
	}
}

func (elementOf[T]) sendrecv(ctx context.Context, c *comm.Comm, call call) loop {
	dst, src, p := bufferOf[T](call.dst), bufferOf[T](call.src), call.producer()
	previous, next := ringOf(c)
	return func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			if call.produce {
				if err = p.produce(); err != nil {
					break
				}
			}
			_, err = comm.Sendrecv(ctx, c, dst, previous, 0, src, next, 0)
		}
		return err
	}
}

// transfers describes what sendrecv does, for a stream.
func (elementOf[T]) transfers(c *comm.Comm, call call) []comm.Transfer {
	previous, next := ringOf(c)
	return []comm.Transfer{comm.RecvOp(c, bufferOf[T](call.dst), previous, 0), comm.SendOp(c, bufferOf[T](call.src), next, 0)}
}

func ringOf(c *comm.Comm) (previous, next int) {
	return (c.Rank() + c.Size() - 1) % c.Size(), (c.Rank() + 1) % c.Size()
}

func bufferOf[T any](v offload.View) accel.Buffer[T] { return opaque.WrapValue[accel.Buffer[T]](v) }
