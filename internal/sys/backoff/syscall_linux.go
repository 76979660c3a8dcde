package backoff

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call keeps Go's processor until the runtime's monitor takes it away, which can be 20
// ms later. A goroutine that computes would lose that time in every sleep. The runtime has an entry for
// calls that are known to block, and promises to keep it: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// futexWait is from linux/futex.h. Without the private flag it works between processes.
const futexWait = 0

// Poll sleeps until one of the descriptors is ready, and reports whether one is. A signal ends it early.
func Poll(fds []unix.PollFd, limit Limit) bool {
	timeout := unix.NsecToTimespec(limit.duration.Nanoseconds())
	return sleepInKernel(limit.keepsProcessor, unix.SYS_PPOLL, unsafe.Pointer(&fds[0]), uintptr(len(fds)), 0, &timeout) > 0
}

// Futex sleeps until word is woken, unless it is no longer old. A signal ends it early.
func Futex(word *atomic.Uint32, old uint32, limit Limit) {
	timeout := unix.NsecToTimespec(limit.duration.Nanoseconds())
	sleepInKernel(limit.keepsProcessor, unix.SYS_FUTEX, unsafe.Pointer(word), futexWait, uintptr(old), &timeout)
}

// sleepInKernel calls ppoll or futex, and returns its result, or -1.
//
// Invariant: the stack does not grow, and so does not move, while the kernel has an address in it.
//
//go:nosplit
//go:norace
//go:noinline
func sleepInKernel(keepsProcessor bool, trap uintptr, first unsafe.Pointer, second, old uintptr, timeout *unix.Timespec) int {
	third, fourth := old, uintptr(unsafe.Pointer(timeout))
	if trap == unix.SYS_PPOLL {
		third, fourth = fourth, 0
	}
	if !keepsProcessor {
		entersyscallblock()
	}
	result, _, _ := syscall.RawSyscall6(trap, uintptr(first), second, third, fourth, 0, 0)
	if !keepsProcessor {
		exitsyscall()
	}
	return int(result)
}
