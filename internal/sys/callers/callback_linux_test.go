//go:build amd64 || arm64

package callers

import (
	"runtime"
	"testing"

	"github.com/ebitengine/purego"
)

// C code may keep anything in the register of the frame pointer.
func TestACaptureInACallbackStopsBeforeTheFramesOfC(t *testing.T) {
	libc, err := purego.Dlopen("libc.so.6", purego.RTLD_NOW)
	if err != nil {
		t.Skip(err)
	}
	var (
		qsort func(base *int64, count, size, compare uintptr)
		s     Stack
	)
	purego.RegisterLibFunc(&qsort, libc, "qsort")
	qsort(&new([2]int64)[0], 2, 8, purego.NewCallback(func(_, _ uintptr) int {
		s.Capture(Depth)
		return 0
	}))
	if s.Site() == "" || s[Depth-1] != 0 {
		t.Fatalf("the stack is %x", s)
	}
	for i := 0; s[i] != 0; i++ {
		if runtime.FuncForPC(s[i]) == nil {
			t.Errorf("frame %d of %x is not Go's", i, s)
		}
	}
}
