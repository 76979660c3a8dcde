//go:build !linux

package backoff

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// yieldThread returns the time before it, since it is Go and not the kernel that runs somebody else.
func yieldThread(now time.Duration) time.Duration {
	runtime.Gosched()
	return now
}

// Poll sleeps until one of the descriptors is ready, and reports whether one is. A signal ends it early.
func Poll(fds []unix.PollFd, limit Limit) bool {
	n, _ := unix.Poll(fds, int(max(limit.duration.Milliseconds(), 1)))
	return n > 0
}

// Futex only pauses: this system has no futex.
func Futex(*atomic.Uint32, uint32, Limit) { time.Sleep(maxNap) }

func sleep(d time.Duration) { time.Sleep(d) }

// Cores lists the cores that this process may run on.
func Cores() []int { return allCores() }

func currentCore() (core int, ok bool) { return 0, false }
