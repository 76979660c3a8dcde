package communicator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// worker is the goroutine that carries out a communicator's started plans, oldest first.
type worker struct {
	finished atomic.Uint64 // the sequence number of the latest collective that it has ended

	mu       sync.Mutex
	queue    fifo.Queue[startedPlan]
	work     chan struct{} // nil until the goroutine runs
	stopped  bool
	waiters  []chan struct{}
	failedAt uint64 // the first collective that failed, or 0; all later ones fail too
	cause    error
	running  sync.WaitGroup
}

type startedPlan struct {
	plan *Plan
	seq  uint64
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *worker) push(p *Plan) (seq uint64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return 0, fault.ErrClosed
	}
	if w.work == nil {
		w.work = make(chan struct{}, 1)
		w.running.Go(w.serve)
	}
	seq = p.comm.nextSeq()
	w.queue.Push(startedPlan{p, seq})
	signal(w.work)
	return seq, nil
}

func (w *worker) serve() {
	for range w.work {
		for s, ok := w.next(); ok; s, ok = w.next() {
			w.finish(s.seq, s.plan.comm.run(context.Background(), s.seq, &s.plan.call))
		}
	}
}

func (w *worker) next() (startedPlan, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.queue.Pop()
}

func (w *worker) finish(seq uint64, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && w.failedAt == 0 {
		w.failedAt, w.cause = seq, errors.Unwrap(err)
	}
	w.finished.Store(seq)
	for _, c := range w.waiters {
		signal(c)
	}
}

// outcome returns the cause of a finished collective's failure, or nil.
func (w *worker) outcome(seq uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failedAt != 0 && seq >= w.failedAt {
		return w.cause
	}
	return nil
}

var waiters = sync.Pool{New: func() any { return make(chan struct{}, 1) }}

// await returns once a collective has finished, or with the error of ctx.
func (w *worker) await(ctx context.Context, seq uint64) error {
	if w.finished.Load() >= seq {
		return nil
	}
	woken := waiters.Get().(chan struct{})
	w.mu.Lock()
	w.waiters = append(w.waiters, woken)
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiters = slices.DeleteFunc(w.waiters, func(c chan struct{}) bool { return c == woken })
		waiters.Put(woken)
	}()
	for w.finished.Load() < seq {
		select {
		case <-woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// stop ends the goroutine, whose remaining plans fail because their communicator is closed.
func (w *worker) stop() {
	w.mu.Lock()
	w.stopped = true
	if w.work != nil {
		close(w.work)
	}
	w.mu.Unlock()
	w.running.Wait()
}
