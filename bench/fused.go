package bench

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/offload"
)

// inBuffers returns an allocator whose operands are lists of so many separate buffers, with elements of the given width.
// Their lengths are about 1 to 16 times that of the shortest, in mixed order.
func inBuffers(alloc allocator, buffers, width int) allocator {
	weight := func(i int) int { return 1 + 7*i%16 }
	total := 0
	for i := range buffers {
		total += weight(i)
	}
	return func(size int) (offload.View, error) {
		list, sum, start := new(offload.List), 0, 0
		for i := range buffers {
			sum += weight(i)
			end := size / width * sum / total * width
			if end == start {
				continue
			}
			v, err := alloc(end - start)
			if err != nil {
				return v, err
			}
			list.Append(v)
			start = end
		}
		return list.View(), nil
	}
}

// buffersOf returns the buffers that an operand from inBuffers consists of.
func buffersOf[T any](v offload.View) (buffers []accel.Buffer[T]) {
	for _, part := range v.Parts() {
		buffers = append(buffers, bufferOf[T](part))
	}
	return buffers
}

// variant returns the loop of a fused or a wide call.
func (elementOf[T]) variant(ctx context.Context, c *comm.Comm, call call) loop {
	dsts, srcs, wide, src := buffersOf[T](call.dst), buffersOf[T](call.src), bufferOf[float32](call.dst), bufferOf[T](call.src)
	return producing(call, func() error {
		switch {
		case call.fused:
			return collective.AllreduceMany(ctx, c, dsts, srcs, call.op)
		case call.kind == coll.Allreduce:
			return collective.AllreduceWide(ctx, c, wide, src, call.op)
		}
		return collective.ReduceScatterWide(ctx, c, wide, src, call.op)
	})
}

// producing returns the loop that makes a blocking call, after overwriting its source if that is asked for.
func producing(call call, once func() error) loop {
	p := call.producer()
	return func(calls int) (err error) {
		for ; calls > 0 && err == nil; calls-- {
			if call.produce {
				err = p.produce()
			}
			if err == nil {
				err = once()
			}
		}
		return err
	}
}
