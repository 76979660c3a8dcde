package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// arguments are those of any collective, without their element type.
type arguments struct {
	call call.Call
	err  error // about the type or the operator
}

func set[T any](a *arguments, kind coll.Kind, dst, src accel.Buffer[T], root int) {
	a.call.Kind, a.call.Root = kind, root
	a.call.Dst, a.call.Src = *opaque.Unwrap(&dst), *opaque.Unwrap(&src)
}

// moving fills in a collective that has no operator.
func moving[T any](a *arguments, kind coll.Kind, dst, src accel.Buffer[T], root int) *arguments {
	set(a, kind, dst, src, root)
	a.call.Type, a.err = fold.TypeOf[T]()
	return a
}

// folding fills in one that has.
func folding[T any](a *arguments, kind coll.Kind, dst, src accel.Buffer[T], op reduce.Op, root int) *arguments {
	set(a, kind, dst, src, root)
	if a.call.Kernel, a.err = fold.Resolve[T](*opaque.Unwrap(&op)); a.err == nil {
		a.call.Type = a.call.Kernel.Element
	}
	return a
}

// widening fills in one whose result is float32.
func widening[T any](a *arguments, kind coll.Kind, dst accel.Buffer[float32], src accel.Buffer[T], op reduce.Op) *arguments {
	folding(a, kind, accel.Buffer[T]{}, src, op, 0)
	a.call.Variant, a.call.Dst = call.Wide, *opaque.Unwrap(&dst)
	if a.err == nil {
		a.call.Kernel, a.err = a.call.Kernel.Wide()
	}
	return a
}

// fusing fills in an allreduce of several buffers, except for those.
func fusing[T any](a *arguments, op reduce.Op) *arguments {
	a.call.Variant = call.Fused
	return folding(a, coll.Allreduce, accel.Buffer[T]{}, accel.Buffer[T]{}, op, 0)
}

func viewsOf[T any](buffers []accel.Buffer[T]) []offload.View {
	return opaque.UnwrapAll[accel.Buffer[T], offload.View](buffers)
}

// counted returns the start of a collective whose blocks differ in length.
func counted(dst, src []int) *arguments {
	return &arguments{call: call.Call{Counts: &call.Counts{Dst: dst, Src: src}}}
}

func (a *arguments) run(ctx context.Context, c *comm.Comm) error {
	inner := opaque.Unwrap(c)
	if a.err != nil {
		return inner.CallError(a.call.Name(), a.err)
	}
	return inner.Run(ctx, &a.call)
}

func (a *arguments) plan(c *comm.Comm) (*Plan, error) {
	inner := opaque.Unwrap(c)
	if a.err != nil {
		return nil, inner.CallError(a.call.Name(), a.err)
	}
	p, err := inner.Plan(&a.call)
	return opaque.Wrap[Plan](p), err
}
