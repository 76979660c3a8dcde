package control

import (
	"fmt"
	"path"
	"runtime"
	"strings"
)

// stack is the innermost calls of a goroutine. The zero value has none.
type stack [16]uintptr

func (s *stack) capture() { runtime.Callers(2, s[:]) }

// libraryPrefixes begin the names of the functions that lie between a program and a wait.
var libraryPrefixes = [...]string{
	"github.com/gompirun/gompi/internal/", "github.com/gompirun/gompi/comm.", "github.com/gompirun/gompi/comm/grid.",
	"github.com/gompirun/gompi/collective.", "runtime.", "sync.",
}

// caller returns the file and the line from which the program has called the library, or nothing if the
// goroutine is one of the library's.
func (s *stack) caller() string {
	frames := runtime.CallersFrames(s[:])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if f.File != "" && !inLibrary(&f) {
			return fmt.Sprintf("%s:%d", path.Base(f.File), f.Line)
		}
	}
	return ""
}

func inLibrary(f *runtime.Frame) bool {
	for _, prefix := range libraryPrefixes {
		if strings.HasPrefix(f.Function, prefix) {
			return !strings.HasSuffix(f.File, "_test.go")
		}
	}
	return false
}
