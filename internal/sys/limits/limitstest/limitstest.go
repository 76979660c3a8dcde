// Package limitstest puts a test under limits.
//
// A resource limit holds for the whole process, so tests that lower one must not run in parallel.
package limitstest

import (
	"fmt"
	"syscall"
	"testing"
	"testing/fstest"
)

// Lower sets a soft resource limit until restore is called or the test ends.
func Lower(t testing.TB, resource int, value uint64) (restore func()) {
	t.Helper()
	var before syscall.Rlimit
	if err := syscall.Getrlimit(resource, &before); err != nil {
		t.Fatal(err)
	}
	if before.Cur < value {
		t.Skipf("resource %d is already limited to %d", resource, before.Cur)
	}
	set := func(limit syscall.Rlimit) {
		if err := syscall.Setrlimit(resource, &limit); err != nil {
			t.Error(err)
		}
	}
	set(syscall.Rlimit{Cur: value, Max: before.Max})
	restore = func() { set(before) }
	t.Cleanup(restore)
	return restore
}

// MemoryFile is the file that holds the limit of WithMemoryLimit.
const MemoryFile = "/sys/fs/cgroup/memory.max"

// WithMemoryLimit adds an empty cgroup with a memory limit to a root file system, and returns that.
func WithMemoryLimit(root fstest.MapFS, bytes int) fstest.MapFS {
	root["proc/self/cgroup"] = &fstest.MapFile{Data: []byte("0::/\n")}
	root["proc/self/mountinfo"] = &fstest.MapFile{Data: []byte("2 1 0:9 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")}
	root[MemoryFile[1:]] = &fstest.MapFile{Data: fmt.Appendln(nil, bytes)}
	return root
}
