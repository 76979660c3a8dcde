package p2p

import (
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/sys/fifo"
)

// Completions is a queue to which requests add a number when they are done. So one of many is found without a
// search. The zero value is empty, and all methods may run concurrently.
type Completions struct {
	mu      sync.Mutex
	numbers fifo.Queue[int32]
}

// subscription says what a request adds, and to which queue.
type subscription struct {
	queue  atomic.Pointer[Completions]
	number atomic.Int32
}

func (s *subscription) publish() {
	if q := s.queue.Load(); q != nil {
		q.Push(s.number.Load())
	}
}

// Subscribe has a detached request add a number when it is done. It replaces any earlier subscription.
// The caller checks afterwards whether the request was done already.
func (q *Completions) Subscribe(r *Request, number int32) {
	if s := &r.subscription; s.queue.Load() != q || s.number.Load() != number {
		s.number.Store(number)
		s.queue.Store(q)
	}
}

// Push adds a number.
func (q *Completions) Push(number int32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.numbers.Push(number)
}

// Pop removes and returns the oldest number, and reports whether there was one.
func (q *Completions) Pop() (number int32, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.numbers.Pop()
}

// Clear empties the queue, and gives back its memory.
func (q *Completions) Clear() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.numbers = fifo.Queue[int32]{}
}
