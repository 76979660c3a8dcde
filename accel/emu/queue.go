package emu

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Work starts between minLag and maxLag after it is queued. The lag varies so that
// streams that are not ordered really do overtake each other.
const (
	minLag = 10 * time.Microsecond
	maxLag = 60 * time.Microsecond
)

// A task is one piece of queued work.
type task struct {
	call string
	run  func() error // may be nil; skipped once the device has failed
	mark *mark        // may be nil; reached last
	due  time.Time
}

// A queue runs tasks in order, on a goroutine that lives only while there are any.
type queue struct {
	device *device
	handle uintptr
	closed atomic.Bool

	pending atomic.Int64 // tasks that have not finished

	mu    sync.Mutex
	tasks []task
	busy  bool // a goroutine is draining
}

func (q *queue) push(t task) error {
	t.due = time.Now().Add(minLag + rand.N(maxLag-minLag))
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.busy && !q.device.spawn(q.drain) {
		return errClosed
	}
	q.busy = true
	q.pending.Add(1)
	q.tasks = append(q.tasks, t)
	return nil
}

func (q *queue) drain() {
	d := q.device
	for tasks := q.next(); len(tasks) > 0; tasks = q.next() {
		for _, t := range tasks {
			// Yield, since a sleep this short can take a millisecond.
			for time.Now().Before(t.due) {
				runtime.Gosched()
			}
			if t.run != nil && d.err() == nil {
				if err := t.run(); err != nil {
					d.fail(d.wrap(t.call, err))
				}
			}
			// Whoever sees a mark reached must also see the stream done up to there.
			q.pending.Add(-1)
			if t.mark != nil {
				t.mark.reach(d.err())
			}
		}
	}
}

// next takes all waiting tasks. With none, the queue is idle and its goroutine must end.
func (q *queue) next() []task {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks := q.tasks
	q.tasks, q.busy = nil, len(tasks) > 0
	return tasks
}
