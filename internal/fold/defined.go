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
	k := &Kernel{Type: typ, Code: Defined, Name: name, ID: hashID(name + "\x00" + p.Key.Value()), PartialSize: typ.Size, Program: p}
	k.combine = combine
	return Op{code: Defined, user: &userOp{name: name, kernel: k}}
}

// used lists the programs of the operators that Resolve has accepted, in that order.
var used struct {
	mu       sync.Mutex
	programs []weak.Pointer[ir.Program]
	count    atomic.Int64 // len(programs), for reading without mu
}

// markUsed adds the operator's program to the list, and then lets Resolve take its fast path for
// the operator.
func (u *userOp) markUsed() {
	used.mu.Lock()
	defer used.mu.Unlock()
	if p := u.kernel.Program; p != nil && !u.used.Load() {
		used.programs = append(used.programs, weak.Make(p))
		used.count.Add(1)
	}
	u.used.Store(true)
}

// ProgramsSince returns the programs of the defined operators that were first resolved after
// the call that returned mark, and that still exist. The first mark is 0.
func ProgramsSince(mark int64) (programs []*ir.Program, next int64) {
	if used.count.Load() == mark {
		return nil, mark
	}
	used.mu.Lock()
	defer used.mu.Unlock()
	for _, w := range used.programs[mark:] {
		if p := w.Value(); p != nil {
			programs = append(programs, p)
		}
	}
	return programs, used.count.Load()
}
