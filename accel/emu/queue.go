package emu

import (
	"math/rand/v2"
	"runtime"
	"slices"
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
	call  string
	run   func() error // may be nil; skipped once the device has failed
	mark  *mark        // may be nil; reached last
	holds bool         // it waits for a word

	queue *queue
	due   time.Time
}

// A queue is the work of one stream.
type queue struct {
	device *device
	handle uintptr
	closed atomic.Bool

	pending atomic.Int64 // tasks that have not finished

	// The device's scheduling lock guards these.
	hardware *hardwareQueue // that has its pending tasks
	capture  *capture       // nil unless its work is being recorded
}

// A hardwareQueue runs tasks in order, whichever streams they are of, on a goroutine that lives only while
// there are any.
type hardwareQueue struct {
	tasks []task
	busy  bool // a goroutine is draining
}

// scheduler assigns a device's streams to its hardware queues. A stream that has no pending work takes an idle
// one if it can, and otherwise shares one.
type scheduler struct {
	mu     sync.Mutex
	queues []hardwareQueue
	shared int // how often a stream has had to share
}

func (s *scheduler) assign() *hardwareQueue {
	i := slices.IndexFunc(s.queues, func(h hardwareQueue) bool { return !h.busy })
	if i < 0 {
		s.shared++
		i = s.shared % len(s.queues)
	}
	return &s.queues[i]
}

// push queues a task, or records it if the stream is being captured.
func (q *queue) push(t task) error {
	d := q.device
	d.enter()
	d.scheduler.mu.Lock()
	defer d.scheduler.mu.Unlock()
	if q.capture != nil {
		return q.capture.add(q, t)
	}
	if q.pending.Load() == 0 {
		q.hardware = d.scheduler.assign()
	}
	h := q.hardware
	if !h.busy && !d.spawn(func() { d.drain(h) }) {
		return errClosed
	}
	if t.holds {
		d.holds.Add(1)
	}
	t.queue, t.due = q, time.Now().Add(minLag+rand.N(maxLag-minLag))
	q.pending.Add(1)
	h.tasks, h.busy = append(h.tasks, t), true
	return nil
}

func (d *device) drain(h *hardwareQueue) {
	for tasks := d.scheduler.next(h); len(tasks) > 0; tasks = d.scheduler.next(h) {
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
			if t.holds {
				d.holds.Add(-1)
			}
			// Whoever sees a mark reached must also see the stream done up to there.
			t.queue.pending.Add(-1)
			if t.mark != nil {
				t.mark.reach(d.err())
			}
		}
	}
}

// next takes all waiting tasks. With none, the queue is idle and its goroutine must end.
func (s *scheduler) next(h *hardwareQueue) []task {
	s.mu.Lock()
	defer s.mu.Unlock()
	tasks := h.tasks
	h.tasks, h.busy = nil, len(tasks) > 0
	return tasks
}
