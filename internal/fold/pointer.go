package fold

import "unsafe"

// typeKey returns a number that identifies T in this process. It relies on the
// first word of an interface being the address of its type's descriptor, which
// is unique and never moves.
func typeKey[T any]() uintptr {
	var v any = (*T)(nil)
	return *(*uintptr)(unsafe.Pointer(&v))
}

// view returns the n elements at p.
func view[T any](p unsafe.Pointer, n int) []T {
	return unsafe.Slice((*T)(p), n)
}

// onStack returns p, hidden from escape analysis so that a local variable can be
// handed to a function value. The result must never be stored in the heap. The
// directives keep out any call that could move the stack while p is a number.
//
//go:nosplit
//go:norace
//go:nocheckptr
func onStack(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}
