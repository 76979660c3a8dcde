package backoff

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Two ranks that yield to each other on one core can stay there for a long time while another
// core idles: the kernel sees no imbalance. So one of them moves to another core.
const (
	// handedOver is how long a yield takes at least if a spinning rank ran meanwhile.
	handedOver = spinFor / 2
	// A thread moves after about moveAfter such yields in a row, at most once in moveEvery.
	moveAfter = 32
	moveEvery = 10 * time.Millisecond
)

var (
	handovers atomic.Int32
	nextMove  atomic.Int64 // a reading of Now
)

// yieldThread offers the core to another thread, such as a rank that shares it. It returns the time
// afterwards.
func yieldThread(now time.Duration) time.Duration {
	_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	after := Now()
	switch {
	case crowded.Load():
		if home.isDue(now, after) {
			goHome(now)
		}
	case after-now < handedOver:
		if handovers.Load() != 0 {
			handovers.Store(0)
		}
	case handovers.Add(1) > moveAfter && int64(now) > nextMove.Load() && rand.N(moveAfter/4) == 0: // at random, or both ranks would move
		nextMove.Store(int64(now + moveEvery))
		handovers.Store(0)
		moveThread()
	}
	return after
}

// moveThread moves the thread to another of the cores that it may use, and then allows it all of
// them again.
func moveThread() {
	if core, ok := currentCore(); ok {
		moveWithin(func(cores unix.CPUSet) unix.CPUSet {
			cores.Clear(core)
			return cores
		})
	}
}

// goHome moves the thread to the rank's home, from where the system may move it again.
func goHome(now time.Duration) {
	target := Home()
	if here, ok := currentCore(); !ok || here == target || int64(now) <= nextMove.Load() || core.hogged(now) {
		return
	}
	nextMove.Store(int64(now + moveEvery))
	moveWithin(func(cores unix.CPUSet) (one unix.CPUSet) {
		if cores.IsSet(target) {
			one.Set(target)
		}
		return one
	})
}

// moveWithin restricts the thread for a moment to what narrow leaves of its cores.
func moveWithin(narrow func(cores unix.CPUSet) unix.CPUSet) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	some := narrow(allowed)
	if some.Count() > 0 && unix.SchedSetaffinity(0, &some) == nil {
		_ = unix.SchedSetaffinity(0, &allowed) // the same set was valid a moment ago
	}
}

func currentCore() (core int, ok bool) {
	var cpu uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu), errno == 0
}

// sleep is finer than time.Sleep, which an idle process rounds up to a millisecond.
func sleep(d time.Duration) {
	if d >= time.Millisecond {
		time.Sleep(d)
		return
	}
	runtime.Gosched()
	ts := unix.NsecToTimespec(d.Nanoseconds())
	_ = unix.Nanosleep(&ts, nil) // waking early only means polling early
}

// Cores lists the cores that this process may run on.
func Cores() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return allCores()
	}
	n := set.Count()
	cores := make([]int, 0, n)
	for c := 0; len(cores) < n; c++ {
		if set.IsSet(c) {
			cores = append(cores, c)
		}
	}
	return cores
}
