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

// exactOperands is what the call of an exact sum points to.
type exactOperands struct {
	sum   exact.Sum
	terms offload.Terms
}

// spareExactOperands keeps those from being allocated for each call.
var spareExactOperands = sync.Pool{New: func() any { return new(exactOperands) }}

// ExactSum returns the rounded sum of all ranks' terms. Each rank accumulates its own in the call's turn, and an
// allreduce on the host then merges the sums.
func (c *Comm) ExactSum(ctx context.Context, variant call.Variant, terms *offload.Terms) (_ float64, err error) {
	o := spareExactOperands.Get().(*exactOperands)
	defer func() {
		*o = exactOperands{}
		spareExactOperands.Put(o)
	}()
	o.terms = *terms
	sum := offload.HostView(unsafe.Pointer(&o.sum), int(unsafe.Sizeof(o.sum)))
	args := call.Call{Kind: coll.Allreduce, Variant: variant, Dst: sum, Src: sum, Terms: &o.terms, HostOnly: true}
	if args.Kernel, err = fold.Resolve[exact.Sum](fold.Builtin(fold.Sum)); err != nil {
		return 0, c.CallError(args.Name(), err)
	}
	args.Type = args.Kernel.Element
	if err := c.check(ctx, &args); err != nil {
		return 0, err
	}
	if err := terms.Hold(); err != nil {
		return 0, c.CallError(args.Name(), err)
	}
	defer terms.Drop()
	if err := c.holdAndRun(ctx, &args); err != nil {
		return 0, err
	}
	return o.sum.Float64(), nil
}

// accumulate adds this rank's terms to the operand of an exact sum.
func (c *Comm) accumulate(ctx context.Context, args *call.Call) (offload.Side, error) {
	return offload.Accumulate(&c.turnPolicy, (*exact.Sum)(args.Src.Pointer()), args.Terms, func() error { return c.Check(ctx) })
}
