package commtest

import (
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
)

// jobLabel is the profiler's label that the goroutines of a job have, and pass on to those that they start.
const jobLabel = "commtest"

// activity says how likely a goroutine is to end the waits of others without their help.
type activity int

const (
	idle    activity = iota // it is in one of gompi's calls, or waits for a lock or for other goroutines
	waiting                 // for a channel, which may be a timer's; or for I/O, unless it is a rank's own goroutine
	active                  // it is running, sleeping, or a rank that waits for I/O
)

// activityOf returns the highest activity among the goroutines of a job. The program may have replaced the labels of a rank, so a rank that
// has no job's label counts for all jobs.
func activityOf(job string) (highest activity) {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	anyLabel := fmt.Sprintf("%q:", jobLabel)
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		ours := strings.Contains(record, anyLabel+strconv.Quote(job))
		if !ours && strings.Contains(record, anyLabel) {
			continue
		}
		if a, isRank := classify(stackOf(record)); ours || isRank && a == active {
			highest = max(highest, a)
		}
	}
	return highest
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

const module = "github.com/gompirun/gompi/"

// classify returns the activity of a goroutine, and whether it is the one on which a rank's function was called.
func classify(stack []uintptr) (_ activity, isRank bool) {
	var functions []string // from the innermost
	for frames, more := runtime.CallersFrames(stack), len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		functions = append(functions, frame.Function)
	}
	isIn := func(prefixes ...string) bool {
		return slices.ContainsFunc(functions, func(f string) bool { return hasPrefix(f, prefixes...) })
	}
	isRank = isIn(module+"comm/commtest.(*run).callAndRecover", module+"comm.Run.func")
	switch {
	case len(functions) == 0 || slices.ContainsFunc(functions, isLibrary):
		return idle, isRank
	case functions[0] != "runtime.gopark" || isIn("time.Sleep") || isRank && isIn("internal/poll."):
		return active, isRank
	case !isRank && isIn(module+"comm/commtest."): // it waits for a rank's goroutine
		return idle, isRank
	case isIn("runtime.chan", "runtime.select", "internal/poll."):
		return waiting, isRank
	}
	return idle, isRank
}

// isLibrary reports whether a function is gompi's, and not one that only calls the program's.
func isLibrary(function string) bool {
	return hasPrefix(function, module+"internal/", module+"transport/") && !hasPrefix(function, module+"internal/test/", module+"internal/inprocess.")
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
