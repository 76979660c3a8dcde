package collector

import (
	"time"

	"github.com/gompirun/gompi/internal/sys/guard"
)

const (
	// The pause between two writes doubles from the first to the usual one. It is longer where writing would otherwise
	// take over one part in writeShare of the time.
	firstPause, usualPause = 25 * time.Millisecond, 250 * time.Millisecond
	writeShare             = 100
	// gatherFor is how long a write waits for more ranks to report the same failure.
	gatherFor = 5 * time.Millisecond
)

// writer keeps the trace up to date, in a process that its launcher may kill as soon as any rank has exited.
type writer struct {
	tasks  *guard.Tasks
	urgent chan struct{}
	next   chan struct{} // closed when the next write has ended; guarded by the collector's lock
}

// KeepWritten has the trace written from time to time, and at once when a rank fails, until Close. It is called before Serve.
func (c *Collector) KeepWritten() {
	if c.options.File == "" {
		return
	}
	c.welcome.Writes = true
	c.writer = &writer{tasks: guard.NewTasks(), urgent: make(chan struct{}, 1), next: make(chan struct{})}
	c.writer.tasks.Go(c.keepWritten)
}

func (c *Collector) keepWritten() {
	var (
		w       = c.writer
		written uint64        // the reports that the file has
		took    time.Duration // its last write
	)
	for pause := firstPause; ; pause = min(2*pause, usualPause) {
		select {
		case <-w.tasks.Context().Done():
			return
		case <-time.After(max(pause, writeShare*took)):
		case <-w.urgent:
			time.Sleep(gatherFor)
		}
		c.mu.Lock()
		reports, done := c.reports, w.next
		w.next = make(chan struct{})
		c.mu.Unlock()
		if reports != written {
			began := time.Now()
			_ = c.Write() // the last write reports what is still wrong then
			written, took = reports, time.Since(began)
		}
		close(done)
	}
}

// writeSoon asks for a write of all that has been reported, and returns a channel that is closed after it. The caller holds the lock.
func (w *writer) writeSoon() <-chan struct{} {
	select {
	case w.urgent <- struct{}{}:
	default:
	}
	return w.next
}

// awaitWrite returns when all that has been reported is in the file, or the collector has been closed.
func (c *Collector) awaitWrite() {
	if c.writer == nil {
		return
	}
	c.mu.Lock()
	done := c.writer.writeSoon()
	c.mu.Unlock()
	select {
	case <-done:
	case <-c.writer.tasks.Context().Done():
	}
}
