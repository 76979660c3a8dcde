package communicator

import (
	"context"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload"
)

// exactSums holds the operands of ExactSum's allreduce, which would otherwise be allocated for each call.
var exactSums = sync.Pool{New: func() any { return new(exact.Sum) }}

// ExactSum returns the rounded sum of all ranks' terms. Each rank accumulates its own before its turn, and an
// allreduce on the host merges the sums.
func (c *Comm) ExactSum(ctx context.Context, variant call.Variant, terms *offload.Terms) (_ float64, err error) {
	sum := exactSums.Get().(*exact.Sum)
	defer exactSums.Put(sum)
	*sum = exact.Sum{}
	operand := offload.HostView(unsafe.Pointer(sum), int(unsafe.Sizeof(*sum)))
	args := call.Call{Kind: coll.Allreduce, Variant: variant, Dst: operand, Src: operand, HostOnly: true}
	if args.Kernel, err = fold.Resolve[exact.Sum](fold.Builtin(fold.Sum)); err != nil {
		return 0, c.CallError(args.Name(), err)
	}
	args.Type = args.Kernel.Element
	if err := c.check(ctx, &args); err != nil {
		return 0, err
	}
	if args.Accumulated, err = c.accumulate(ctx, sum, terms); err != nil {
		return 0, c.CallError(args.Name(), err)
	}
	if err := c.holdAndRun(ctx, &args); err != nil {
		return 0, err
	}
	return sum.Float64(), nil
}

// accumulate adds this rank's terms to sum. If that fails it breaks the communicator, since the other ranks
// would wait for the allreduce.
func (c *Comm) accumulate(ctx context.Context, sum *exact.Sum, terms *offload.Terms) (side offload.Side, err error) {
	if err := c.Failure(); err != nil {
		return side, err
	}
	if err := terms.Hold(); err != nil {
		return side, err
	}
	defer terms.Drop()
	if err = ctx.Err(); err == nil {
		side, err = offload.Accumulate(c.policy, sum, terms)
	}
	if err != nil {
		return side, c.Fail(err)
	}
	return side, nil
}
