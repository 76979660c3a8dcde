package cuda

import (
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// submitLock keeps two threads from queuing work in one context at the same moment. The driver gives an idle stream an idle
// hardware queue, but can give two that ask at once the same one. If one of them is then held, so is the other, which it may be waiting for.
//
// A call can also wait in the driver, for a stream whose queue is full and that is held in its turn. So the lock is only advisory: it
// is taken from a holder that has had it for longer than a choice of a queue takes.
type submitLock struct {
	holder, tickets atomic.Uint64 // holder is a ticket, or 0
	_               [cacheLine - 16]byte
}

const submitPatience = 250 * time.Microsecond

// submitLocks are divided among the contexts by their handles. Contexts that share one only wait for each other needlessly.
var submitLocks [251]submitLock

func submitLockOf(context uintptr) *submitLock {
	return &submitLocks[context%uintptr(len(submitLocks))]
}

func (l *submitLock) lock(patience time.Duration) (ticket uint64) {
	ticket = l.tickets.Add(1)
	var w backoff.Waiter
	for awaited := uint64(0); ; {
		holder := l.holder.Load()
		if holder != awaited {
			awaited, w = holder, backoff.Waiter{}
		}
		if (holder == 0 || w.Waited() >= patience) && l.holder.CompareAndSwap(holder, ticket) {
			return ticket
		}
		w.Pause()
	}
}

func (l *submitLock) unlock(ticket uint64) { l.holder.CompareAndSwap(ticket, 0) }
