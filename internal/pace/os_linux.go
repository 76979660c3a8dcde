package pace

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// yieldThread offers the core to another thread, such as a rank that shares it.
func yieldThread() {
	_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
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
