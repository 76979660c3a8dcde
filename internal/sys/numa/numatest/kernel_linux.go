package numatest

import (
	"errors"
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/numa"
)

// InVM reports whether this is the machine that internal/sys/numa/qemu starts.
func InVM() bool { return os.Getenv("GOMPI_TEST_NUMA_VM") == "1" }

// Nodes returns the real nodes. It skips the test if the kernel will not say where pages are.
func Nodes(t *testing.T) []numa.Node {
	t.Helper()
	nodes, err := numa.Nodes()
	if err == nil {
		_, err = numa.Locate(make([]byte, 1))
	}
	if InVM() && (err != nil || len(nodes) != 4) {
		t.Fatalf("%d nodes: %v", len(nodes), err)
	}
	if err != nil {
		t.Skip(err)
	}
	return nodes
}

// Aside runs f on a thread of its own, which ends with it, so f may change the thread for good.
// f must not call t.Fatal.
func Aside(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			f()
			return
		}
		Aside(f) // the main thread never ends, and is what /proc/self describes
		runtime.UnlockOSThread()
	}()
	<-done
}

// OnEachNode runs f aside on the CPUs of each node that has some for this process.
func OnEachNode(t *testing.T, f func(numa.Node)) {
	t.Helper()
	for _, n := range Nodes(t) {
		var set unix.CPUSet
		for _, cpu := range n.CPUs {
			set.Set(cpu)
		}
		Aside(func() {
			if unix.SchedSetaffinity(0, &set) == nil {
				f(n)
			}
		})
	}
}

// Refusing runs f aside, on a thread to which the kernel denies placement as a container's
// filter does.
func Refusing(t *testing.T, f func()) {
	t.Helper()
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, call := range []uint32{unix.SYS_MBIND, unix.SYS_SET_MEMPOLICY, unix.SYS_GET_MEMPOLICY, unix.SYS_MOVE_PAGES} {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	var err error
	Aside(func() {
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(program))); errno != 0 {
			err = errors.Join(err, errno)
			return
		}
		err = nil
		f()
	})
	if err != nil && InVM() {
		t.Fatal(err)
	} else if err != nil {
		t.Skip("cannot filter system calls:", err)
	}
}
