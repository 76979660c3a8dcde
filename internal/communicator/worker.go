package communicator

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// worker is the goroutine that carries out a communicator's started plans, oldest first.
type worker struct {
	finished atomic.Uint64 // the sequence number of the latest collective that it has ended

	mu       sync.Mutex
	queue    fifo.Queue[startedPlan]
	latest   uint64        // the sequence number of the latest collective that has been started
	work     chan struct{} // nil until the goroutine runs
	stopped  bool
	waiters  []planWaiter
	done     map[uint64]chan struct{} // for those of its collectives that have been asked for one
	failedAt uint64                   // the first collective that failed, or 0; all later ones fail too
	cause    error
	running  sync.WaitGroup
}

type startedPlan struct {
	plan *Plan
	seq  uint64
}

// planWaiter is a goroutine that waits for a collective. Only one of woken and polling is set.
type planWaiter struct {
	seq     uint64
	woken   chan struct{}
	polling *p2p.Waiter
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
	w.latest = seq
	w.queue.Push(startedPlan{p, seq})
	signal(w.work)
	return seq, nil
}

func (w *worker) serve() {
	for range w.work {
		for s, ok := w.next(); ok; s, ok = w.next() {
			err := s.plan.comm.runRecovering(s.seq, &s.plan.call)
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
		w.failedAt, w.cause = seq, errors.Unwrap(err)
	}
	w.finished.Store(seq)
	for _, waiter := range w.waiters {
		switch {
		case waiter.seq > seq:
		case waiter.polling != nil:
			waiter.polling.Notify(false)
		default:
			signal(waiter.woken)
		}
	}
	if done := w.done[seq]; done != nil {
		close(done)
		delete(w.done, seq)
	}
}

// InBackground reports whether a started collective has not finished, and no call waits for it.
func (c *Comm) InBackground() bool {
	w := &c.worker
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.finished.Load() < w.latest && len(w.waiters) == 0 && c.waiting.Load() == 0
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
	i := slices.IndexFunc(w.waiters, func(p planWaiter) bool { return p.polling == waiter })
	if i < 0 {
		w.waiters = append(w.waiters, planWaiter{seq: seq, polling: waiter})
	} else {
		w.waiters[i].seq = min(w.waiters[i].seq, seq)
	}
}

func (w *worker) unwatch(waiter *p2p.Waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiters = slices.DeleteFunc(w.waiters, func(p planWaiter) bool { return p.polling == waiter })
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

var wakeChannels = sync.Pool{New: func() any { return make(chan struct{}, 1) }}

// await returns once a collective has finished, or with the error of ctx.
func (w *worker) await(ctx context.Context, seq uint64) error {
	if w.finished.Load() >= seq {
		return nil
	}
	woken := wakeChannels.Get().(chan struct{})
	w.mu.Lock()
	w.waiters = append(w.waiters, planWaiter{seq: seq, woken: woken})
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiters = slices.DeleteFunc(w.waiters, func(p planWaiter) bool { return p.woken == woken })
		wakeChannels.Put(woken)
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
