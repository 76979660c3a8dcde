package communicator

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// worker is the goroutine that carries out a communicator's started plans, oldest first.
type worker struct {
	finished atomic.Uint64 // the sequence number of the latest collective that it has ended

	pushing sync.Mutex // held while a run takes its place, so that the queue is in that order

	mu       sync.Mutex
	queue    fifo.Queue[startedPlan]
	latest   uint64        // the sequence number of the latest collective that has been started
	work     chan struct{} // nil until the goroutine runs
	waiters  planWaiters
	done     map[uint64]chan struct{} // for those of its collectives that have been asked for one
	failedAt uint64                   // the first collective that failed, or 0; all later ones fail too
	cause    error
	running  sync.WaitGroup
}

type startedPlan struct {
	plan *Plan
	seq  uint64

	// At most one of these is set, if a stream carries out the run.
	run     offload.Run
	outcome outcome
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (w *worker) push(p *Plan) (seq uint64, err error) {
	if err := p.comm.acquire(context.Background()); err != nil {
		return 0, err
	}
	defer p.comm.release()
	w.pushing.Lock()
	defer w.pushing.Unlock()
	s, err := p.begin()
	if err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.work == nil {
		w.work = make(chan struct{}, 1)
		w.running.Go(w.serve)
	}
	w.latest = s.seq
	w.queue.Push(s)
	signal(w.work)
	return s.seq, nil
}

func (w *worker) serve() {
	for range w.work {
		for s, ok := w.next(); ok; s, ok = w.next() {
			err := s.complete()
			s.plan.call.Drop()
			w.finish(s.seq, err)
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
		w.failedAt, w.cause = seq, causeOf(err)
	}
	w.finished.Store(seq)
	w.waiters.wake(seq)
	if done := w.done[seq]; done != nil {
		close(done)
		delete(w.done, seq)
	}
}

// causeOf returns what a collective's error wraps.
func causeOf(err error) error {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e.Err
	}
	return err
}

// InBackground reports whether a started collective has not finished, and no call waits for it.
func (c *Comm) InBackground() bool {
	w := &c.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.finished.Load() < w.latest && w.waiters.count == 0 && c.waiting.Load() == 0
}

// doneChan returns a channel that is closed when a collective has finished.
func (w *worker) doneChan(seq uint64) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished.Load() >= seq {
		return p2p.Closed
	}
	if w.done == nil {
		w.done = map[uint64]chan struct{}{}
	}
	if w.done[seq] == nil {
		w.done[seq] = make(chan struct{})
	}
	return w.done[seq]
}

// watch has a waiter notified when a collective has finished. For several, it is notified of the first.
func (w *worker) watch(seq uint64, waiter *p2p.Waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.finished.Load() < seq {
		w.waiters.watch(seq, waiter)
	}
}

func (w *worker) unwatch(waiter *p2p.Waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters.unwatch(waiter)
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

// await returns once a collective has finished, or with the error of ctx.
func (w *worker) await(ctx context.Context, seq uint64) error {
	if w.finished.Load() >= seq {
		return nil
	}
	me := sleepers.Get().(*planWaiter)
	w.mu.Lock()
	w.waiters.add(me, seq)
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiters.remove(me)
		sleepers.Put(me)
	}()
	for w.finished.Load() < seq {
		select {
		case <-me.woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// stop ends the goroutine, whose remaining plans fail because their communicator is closed. No push is
// under way.
func (w *worker) stop() {
	w.mu.Lock()
	if w.work != nil {
		close(w.work)
	}
	w.mu.Unlock()
	w.running.Wait()
}
