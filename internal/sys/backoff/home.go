package backoff

import (
	"sync/atomic"
	"time"
)

// Where ranks outnumber cores, an exchange takes as long as the fullest core needs to switch to each of its ranks. The kernel
// is slow to see that one core has too many, since ranks that yield keep all of them busy. So each rank has a core as its home,
// and returns there while the ranks pass the cores to each other in quick succession. At other times the kernel knows best.

// homeAfter is how many short yields in a row show that.
const homeAfter = 64

var home homeCore

type homeCore struct {
	core   atomic.Int32 // 1 + the core, or 0 if the rank has no home
	yields atomic.Int32
}

// SetPlace says that the process is the one with this index of so many on its machine, which are each one rank. A count
// of 0 says that it is no such process.
func SetPlace(index, count int) { home.core.Store(int32(homeOf(index, count, Cores())) + 1) }

// Home returns the rank's home core, or -1 if it has none.
func Home() int { return int(home.core.Load()) - 1 }

// homeOf gives each core equally many consecutive ranks. It returns -1 unless the ranks outnumber the cores.
func homeOf(index, count int, cores []int) int {
	if count <= len(cores) || len(cores) < 2 {
		return -1
	}
	return cores[index*len(cores)/count]
}

// isDue counts a yield, and reports whether it is time to check that the thread is at home.
func (h *homeCore) isDue(began, ended time.Duration) bool {
	switch {
	case h.core.Load() == 0:
		return false
	case ended-began >= longYield:
		h.yields.Store(0)
		return false
	}
	return h.yields.Add(1)%homeAfter == 0
}
