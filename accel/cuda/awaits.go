package cuda

import (
	"slices"
	"sync"
)

// awaits tracks whether any of a device's streams is blocked in Await.
//
// Loading a module or releasing memory waits for all the context's streams, and meanwhile the
// driver may block other threads' calls too. If one of those calls is needed to unblock a stream,
// the process deadlocks.
type awaits struct {
	queuing sync.RWMutex // read-locked while an Await is being queued

	mu       sync.Mutex
	latest   map[*stream]uintptr // an event that follows the stream's latest Await
	ofClosed []uintptr           // those of closed streams
}

// add calls await, which queues a wait on s, and records an event behind that wait.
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
		event := c.create(cuEventCreate, eventDisableTiming)
		if c.err == nil {
			a.latest[s] = event
		}
	}
	return a.latest[s]
}

// ifNoneBlocked runs f unless a stream may be blocked. No new Await is queued while f runs.
func (a *awaits) ifNoneBlocked(c *call, f func()) {
	if !a.queuing.TryLock() {
		return
	}
	defer a.queuing.Unlock()
	a.mu.Lock()
	blocked := a.sweep(c) > 0
	for _, event := range a.latest {
		blocked = blocked || c.try(cuEventQuery, event) == notReady
	}
	a.mu.Unlock()
	if !blocked {
		f()
	}
}

// remove is called when s closes. Its work still runs, so its event is kept until it is reached.
func (a *awaits) remove(c *call, s *stream) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if event, ok := a.latest[s]; ok {
		delete(a.latest, s)
		a.ofClosed = append(a.ofClosed, event)
	}
	a.sweep(c)
}

// sweep destroys the events of closed streams that have been reached, and returns how many are
// left.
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
