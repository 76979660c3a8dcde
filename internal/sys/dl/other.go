//go:build !linux || !(amd64 || arm64)

package dl

import (
	"fmt"
	"runtime"
)

// Open fails on this system.
func Open(name string) (Library, error) {
	return nil, fmt.Errorf("%s is not supported on %s/%s", name, runtime.GOOS, runtime.GOARCH)
}

// Call cannot be reached on this system, where there are no functions to call.
func Call(uintptr, []uintptr) uintptr { panic("dl: call without a library") }
