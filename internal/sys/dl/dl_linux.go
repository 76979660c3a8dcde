//go:build amd64 || arm64

package dl

import (
	"runtime"

	"github.com/ebitengine/purego"
)

// Open loads a shared library permanently. The loader keeps the reason for a failure with the
// thread, and purego fetches it in a second call, so the goroutine must stay on its thread in between.
func Open(name string) (Library, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(symbol string) (uintptr, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		return purego.Dlsym(handle, symbol)
	}, nil
}

// Call calls a C function. args escapes, so callers reuse one slice.
func Call(function uintptr, args []uintptr) uintptr {
	r, _, _ := purego.SyscallN(function, args...)
	return r
}
