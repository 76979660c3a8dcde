package commtest

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
)

// jobLabel is the profiler's label that the goroutines of a job have, and pass on to those that they start.
const jobLabel = "commtest"

// anyActive reports whether a goroutine of a job is running the test's code, sleeping, or waiting for I/O. Such a goroutine may
// yet end the waits of the others.
func anyActive(job string) bool {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	label := fmt.Sprintf("%q:%q", jobLabel, job)
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(record, label) && isActive(stackOf(record)) {
			return true
		}
	}
	return false
}

// stackOf returns the addresses that follow the @ in a record of the profile.
func stackOf(record string) (stack []uintptr) {
	_, record, _ = strings.Cut(record, " @ ")
	line, _, _ := strings.Cut(record, "\n")
	for word := range strings.FieldsSeq(line) {
		address, _ := strconv.ParseUint(word, 0, 64) // the runtime has written it
		stack = append(stack, uintptr(address))
	}
	return stack
}

func isActive(stack []uintptr) bool {
	const module = "github.com/gompirun/gompi/"
	frames := runtime.CallersFrames(stack)
	frame, more := frames.Next()
	active := frame.Function != "runtime.gopark"
	for more {
		frame, more = frames.Next()
		switch name, ours := strings.CutPrefix(frame.Function, module); {
		case name == "time.Sleep" || strings.HasPrefix(name, "internal/poll."):
			active = true
		case !ours || strings.HasPrefix(name, "internal/test/"):
		case strings.HasPrefix(name, "internal/") || strings.HasPrefix(name, "transport/"):
			return false
		}
	}
	return active
}
