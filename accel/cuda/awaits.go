package cuda

import (
	"slices"
	"sync"
)

// awaits knows whether an Await is holding any of a device's streams back.
//
// Loading a module or releasing memory waits for all the context's streams, and meanwhile other
// threads' calls may wait too. If one of those would let a held stream go, nothing ever moves.
type awaits struct {
	queuing sync.RWMutex // read-locked while an Await is being queued

	mu       sync.Mutex
	latest   map[*stream]uintptr // an event that follows the stream's latest Await
	ofClosed []uintptr           // those of closed streams
}

// add has await queue a wait on s.
func (a *awaits) add(c *call, s *stream, await func()) {
	a.queuing.RLock()
	defer a.queuing.RUnlock()
	event := a.eventOf(c, s)
	await()
	c.do(cuEventRecord, event, s.handle)
}

func (a *awaits) eventOf(c *call, s *stream) uintptr {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest[s] == 0 && c.err == nil {
		if a.latest == nil {
			a.latest = map[*stream]uintptr{}
		}
		if event := c.create(cuEventCreate, eventDisableTiming); c.err == nil {
			a.latest[s] = event
		}
	}
	return a.latest[s]
}

// ifNoneBlocked runs f, keeping new Awaits out, unless a stream may be held.
func (a *awaits) ifNoneBlocked(c *call, f func()) {
	if !a.queuing.TryLock() {
		return
	}
	defer a.queuing.Unlock()
	a.mu.Lock()
	held := a.sweep(c) > 0
	for _, event := range a.latest {
		held = held || c.try(cuEventQuery, event) == notReady
	}
	a.mu.Unlock()
	if !held {
		f()
	}
}

// remove is for a stream that is being closed, whose work still runs.
func (a *awaits) remove(c *call, s *stream) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if event, ok := a.latest[s]; ok {
		delete(a.latest, s)
		a.ofClosed = append(a.ofClosed, event)
	}
	a.sweep(c)
}

// sweep destroys the orphans that have been reached, and returns how many are left.
func (a *awaits) sweep(c *call) int {
	a.ofClosed = slices.DeleteFunc(a.ofClosed, func(event uintptr) bool {
		reached := c.try(cuEventQuery, event) != notReady
		if reached {
			c.cleanup(cuEventDestroy, event)
		}
		return reached
	})
	return len(a.ofClosed)
}
