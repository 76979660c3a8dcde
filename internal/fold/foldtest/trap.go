package foldtest

import (
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

// Access describes the code that touched a page. Every path through a fold gives the same bits,
// so this is how a test finds out which one ran.
type Access struct {
	Stack    []string // the functions, innermost first, without the runtime's own
	Line     string   // the source text of the innermost one, or "" if the file cannot be read
	Previous string   // that of the line before it
}

// In reports whether the name of any function on the stack contains name.
func (a Access) In(name string) bool {
	return slices.ContainsFunc(a.Stack, func(f string) bool { return strings.Contains(f, name) })
}

// NonTemporal reports whether the access was a store that bypasses the cache.
func (a Access) NonTemporal() bool { return strings.Contains(a.Line, "MOVNT") }

// FirstAccess calls f with size bytes of page-aligned memory that may be neither read nor
// written, and stops it at its first access to them. f must make that access on its own goroutine.
// The result is zero if it makes none.
func FirstAccess(size int, f func(p unsafe.Pointer)) (a Access) {
	b, err := syscall.Mmap(-1, 0, size, syscall.PROT_NONE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	if err != nil {
		panic(err)
	}
	defer func() { _ = syscall.Munmap(b) }() // it has just been mapped
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			a = faultingAccess()
		default:
			panic(r)
		}
	}()
	f(unsafe.Pointer(&b[0]))
	return a
}

// faultingAccess is called by the deferred function that has recovered from a fault.
func faultingAccess() (a Access) {
	var pcs [64]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs[:])])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.HasPrefix(frame.Function, "runtime.") {
			continue
		}
		if a.Stack == nil {
			text, _ := os.ReadFile(frame.File) // with -trimpath there is no such file
			if lines := strings.Split(string(text), "\n"); frame.Line <= len(lines) {
				a.Line, a.Previous = lines[frame.Line-1], lines[max(0, frame.Line-2)]
			}
		}
		a.Stack = append(a.Stack, frame.Function)
	}
	return a
}
