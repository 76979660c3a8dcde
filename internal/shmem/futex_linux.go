package shmem

import (
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/futex.h. Without the private flag they work between processes.
const (
	futexWait = 0
	futexWake = 1
)

// sleepOn returns when word is no longer old, when woken, or after limit.
func sleepOn(word *atomic.Uint32, old uint32, limit time.Duration) {
	ts := unix.NsecToTimespec(limit.Nanoseconds())
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(old), uintptr(unsafe.Pointer(&ts)), 0, 0)
}

func wakeAll(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32)
}
