//go:build !linux || !(amd64 || arm64)

package cuda

import (
	"fmt"
	"runtime"
)

func openLibrary(string) (library, error) {
	return nil, fmt.Errorf("CUDA is not supported on %s/%s", runtime.GOOS, runtime.GOARCH)
}

func invoke(uintptr, []uintptr) result { panic("cuda: call without a driver") }
