//go:build amd64 || arm64

package cuda

import "github.com/ebitengine/purego"

// openLibrary loads a shared library permanently.
func openLibrary(name string) (library, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, err
	}
	return func(symbol string) (uintptr, error) { return purego.Dlsym(handle, symbol) }, nil
}

// invoke calls a C function. args escapes, so callers reuse one slice.
func invoke(function uintptr, args []uintptr) result {
	r, _, _ := purego.SyscallN(function, args...)
	return result(r)
}
