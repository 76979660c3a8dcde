package fold

import (
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// Define returns an operator on typ that devices can run too. combine computes p on the host, for
// n elements at each address, and follows the rules for the function of [Func].
func Define(name string, typ *Type, p *ir.Program, combine func(dst, x, y unsafe.Pointer, n int)) Op {
	k := newKernel(typ, Defined, name, hashID(name+"\x00"+p.Key.Value()))
	k.Program, k.combine = p, combine
	return Op{code: Defined, user: &userOp{name: name, kernel: k}}
}

// used lists the defined operators that Resolve has accepted, in that order.
var used struct {
	mu      sync.Mutex
	kernels []weak.Pointer[Kernel]
	count   atomic.Int64 // len(kernels), for reading without mu
}

// markUsed adds a defined operator to the list, and then lets Resolve take its fast path for
// the operator.
func (u *userOp) markUsed() {
	used.mu.Lock()
	defer used.mu.Unlock()
	if u.kernel.Program != nil && !u.used.Load() {
		used.kernels = append(used.kernels, weak.Make(u.kernel))
		used.count.Add(1)
	}
	u.used.Store(true)
}

// DefinedSince returns the kernels of the defined operators that were first resolved after
// the call that returned mark, and that still exist. The first mark is 0.
func DefinedSince(mark int64) (kernels []*Kernel, next int64) {
	if used.count.Load() == mark {
		return nil, mark
	}
	used.mu.Lock()
	defer used.mu.Unlock()
	for _, w := range used.kernels[mark:] {
		if k := w.Value(); k != nil {
			kernels = append(kernels, k)
		}
	}
	return kernels, used.count.Load()
}
