// Package dl loads shared libraries and calls their functions, without cgo. That works on Linux, on amd64 and arm64.
// Elsewhere Open is an error.
//
// C may see only Go memory that is alive and cannot move, which is the caller's to ensure. Everything here may run
// concurrently.
package dl

import "unsafe"

// A Library finds the address of a function by name.
type Library func(symbol string) (uintptr, error)

// Pointer turns an address that C gave, of memory that Go does not manage, into a pointer.
func Pointer(addr uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&addr)) }
