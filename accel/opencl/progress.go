package opencl

import (
	"sync"

	"github.com/gompirun/gompi/internal/sys/fifo"
)

// progress looks for failures among the commands of a queue that precede its latest one. A runtime may report a failure in
// that command's event alone: the commands behind it then complete as if all were well, or never start.
type progress struct {
	mu      sync.Mutex
	pending fifo.Queue[uintptr] // their events, until each is seen to have ended
	failure error
}

// checkEvery is how many commands a stream may queue between two checks, if nobody waits for it.
const checkEvery = 32

// add takes over the reference to a command's event.
func (p *progress) add(event uintptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.Push(event)
	if p.pending.Len()%checkEvery == 0 {
		p.dropEnded()
	}
}

// dropEnded releases the events of the commands that have ended, and keeps the first failure. The caller holds the lock.
func (p *progress) dropEnded() {
	c := begin()
	c.fail(p.failure)
	for p.pending.Len() > 0 && (hasSucceeded(c, p.pending.Values()[0]) || c.err != nil) {
		event, _ := p.pending.Pop()
		c.release(clReleaseEvent, event)
	}
	p.failure = c.end()
}

// hasReached is isComplete for an event of the queue, and also fails the call if an earlier command has failed.
func (p *progress) hasReached(c *call, event uintptr) bool {
	query := begin()
	complete := isComplete(query, event)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropEnded()
	c.fail(p.failure) // this is the cause, if the event has failed too
	c.fail(query.end())
	return complete && c.err == nil
}

func (p *progress) release(c *call) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for event, ok := p.pending.Pop(); ok; event, ok = p.pending.Pop() {
		c.release(clReleaseEvent, event)
	}
}

// hasSucceeded reports whether an event's command has ended well, and fails the call if that has failed.
func hasSucceeded(c *call, event uintptr) bool {
	const executionStatus = 0x11d3
	s := status(c.number(clGetEventInfo, event, executionStatus))
	if s < success {
		c.check("queued work", s)
	}
	return s == success && c.err == nil
}

// isComplete is hasSucceeded for a host that will use the results, which only a wait makes sure that it sees. The event 0 is complete.
func isComplete(c *call, event uintptr) bool {
	c.in[0] = event
	return event == 0 || hasSucceeded(c, event) && c.do(clWaitForEvents, 1, ref(&c.in))
}
