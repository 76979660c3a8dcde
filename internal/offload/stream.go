package offload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Stream is a queue of copies and folds between any places.
//
// Some of that work is the host's. A stream from NewStream does it on a goroutine, in
// the stream's order, so that queuing never waits. A stream from Borrow does it on the
// caller's goroutine, which is quicker for a caller that would wait anyway.
type Stream struct {
	device   *Device
	drv      driver.Stream
	borrowed bool
	guard    guard
	counters *counters

	queued       atomic.Uint64 // operations begun
	synced       atomic.Uint64 // operations known to be complete
	pendingFrees atomic.Int32  // frees that a goroutine has yet to finish
	poolFrees    atomic.Bool   // some went to the pool since its limit was last applied
	calls        atomic.Int32  // that have not ended
	failure      atomic.Pointer[error]
	dependents   dependents
	gate         atomic.Pointer[gate]

	mu       sync.Mutex // keeps the steps of one operation together, and guards the rest
	held     [rooms]View
	outgrown []View // rooms that were outgrown
	marks    [depth]driver.Event
	work     work
	addrs    []driver.Addr
}

// NewStream returns a stream that is ordered with no other.
func (d *Device) NewStream() (*Stream, error) { return d.newStream(d.drv.NewStream) }

// AdoptStream queues work on a stream that somebody else owns.
func (d *Device) AdoptStream(handle uintptr) (*Stream, error) {
	return d.newStream(func() (driver.Stream, error) { return d.drv.AdoptStream(handle) })
}

func (d *Device) newStream(create func() (driver.Stream, error)) (*Stream, error) {
	if err := d.guard.enter(); err != nil {
		return nil, err
	}
	defer d.guard.leave()
	drv, err := create()
	if err != nil {
		return nil, err
	}
	s := &Stream{device: d, drv: drv, counters: &d.counters}
	addTo(d, d.streams, s)
	return s, nil
}

// DefaultStream returns the same stream every time. It lasts as long as the device.
func (d *Device) DefaultStream() (*Stream, error) {
	if d.guard.closed.Load() {
		return nil, ErrClosed
	}
	d.mu.Lock()
	s := d.defaultStream
	d.mu.Unlock()
	if s != nil {
		return s, nil
	}
	s, err := d.NewStream()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	if d.defaultStream == nil {
		d.defaultStream = s
	}
	winner := d.defaultStream
	d.mu.Unlock()
	if winner != s {
		return winner, s.close()
	}
	return s, nil
}

// AcquireStream lends an idle stream, for one goroutine to use until it calls Return.
func (d *Device) AcquireStream() (*SyncStream, error) {
	if err := d.guard.enter(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	if n := len(d.idle); n > 0 {
		s := d.idle[n-1]
		d.idle = d.idle[:n-1]
		d.mu.Unlock()
		return s, nil
	}
	d.mu.Unlock()
	s, err := d.NewStream()
	if err != nil {
		d.guard.leave()
		return nil, err
	}
	s.borrowed = true
	return s, nil
}

// Release waits for a borrowed stream's work, and gives the stream back.
func (s *Stream) Release() error {
	d := s.device
	defer d.guard.leave()
	if err := cmp.Or(s.Wait(), s.failed(), s.limitPool()); err != nil {
		_ = s.close() // it would only repeat err
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = append(d.idle, s)
	return nil
}

// Done reports whether all of a borrowed stream's work is complete.
func (s *Stream) Done() (bool, error) {
	queued := s.queued.Load()
	if s.synced.Load() == queued {
		return true, nil
	}
	done, err := s.drv.Done()
	if done && err == nil {
		s.synced.Store(queued)
	}
	return done, err
}

// Wait waits for all of a borrowed stream's work.
func (s *Stream) Wait() error { return poll(context.Background(), s) }

// Device returns the stream's device.
func (s *Stream) Device() *Device { return s.device }

// Handle returns what the back end's own API calls the stream, or 0 once it is closed.
func (s *Stream) Handle() uintptr {
	if s.guard.closed.Load() {
		return 0
	}
	return s.drv.Handle()
}

// begin starts queuing one operation, and end finishes that.
func (s *Stream) begin() error {
	if err := s.guard.enter(); err != nil {
		return err
	}
	if err := s.failed(); err != nil {
		s.guard.leave()
		return err
	}
	s.mu.Lock()
	s.queued.Add(1)
	return nil
}

func (s *Stream) end() {
	s.mu.Unlock()
	s.guard.leave()
}

// Sync waits for the work that was queued before it.
func (s *Stream) Sync(ctx context.Context) error {
	if err := s.guard.enter(); err != nil {
		return err
	}
	defer s.guard.leave()
	if err := s.sync(ctx); err != nil {
		return err
	}
	if s.pendingFrees.Load() != 0 {
		if err := cmp.Or(poll(ctx, condition(s.freesDone)), s.failed()); err != nil {
			return err
		}
	}
	return s.limitPool()
}

func (s *Stream) freesDone() bool { return s.pendingFrees.Load() == 0 }

func (s *Stream) sync(ctx context.Context) error {
	e, queued, err := s.fence(ctx)
	if err == nil {
		err = poll(ctx, e)
		s.device.releaseEvent(e)
	}
	if err = s.waitResult(ctx, err); err == nil {
		s.markComplete(queued)
	}
	return err
}

// markComplete notes that the operations up to number ticket are done.
func (s *Stream) markComplete(seq uint64) {
	for old := s.synced.Load(); old < seq && !s.synced.CompareAndSwap(old, seq); {
		old = s.synced.Load()
	}
}

// waitIdle waits until nothing queued so far touches memory any more.
func (s *Stream) waitIdle() {
	if s.guard.enter() != nil {
		_ = poll(context.Background(), condition(func() bool { return s.synced.Load() == allComplete })) // cannot fail
		return
	}
	defer s.guard.leave()
	_ = s.sync(context.Background()) // the stream keeps a failure for its owner's next wait
}

// allComplete is the value of synced once a stream is closed.
const allComplete = ^uint64(0)

// Close waits for the stream's work, and releases it.
func (s *Stream) Close() error {
	s.device.mu.Lock()
	standard := s == s.device.defaultStream
	s.device.mu.Unlock()
	if standard {
		return errors.New("the default stream closes with its device")
	}
	if s.guard.closed.Load() {
		return ErrClosed
	}
	return s.close()
}

func (s *Stream) close() error {
	if !s.guard.shut() {
		s.waitIdle()
		return nil
	}
	errs := []error{cmp.Or(s.sync(context.Background()), s.limitPool())}
	if g := s.gate.Load(); g != nil {
		g.drain()
		s.outgrown = append(s.outgrown, g.words)
	}
	for _, v := range slices.Concat(s.outgrown, s.held[:]) {
		errs = append(errs, s.freeStaging(v))
	}
	for _, e := range s.marks {
		if e != nil {
			errs = append(errs, e.Close())
		}
	}
	errs = append(errs, s.drv.Close())
	defer removeFrom(s.device, s.device.streams, s)
	before := s.failed()
	s.synced.Store(allComplete)
	_ = poll(context.Background(), condition(s.freesDone)) // cannot fail
	if before == nil {
		errs = append(errs, s.failed())
	}
	return errors.Join(errs...)
}

// pollable is something that completes by itself.
type pollable interface{ Done() (bool, error) }

type condition func() bool

func (c condition) Done() (bool, error) { return c(), nil }

func poll(ctx context.Context, p pollable) error {
	var w backoff.Waiter
	for {
		if done, err := p.Done(); done || err != nil {
			return err
		}
		if w.Pause() {
			if err := ctx.Err(); err != nil {
				return err
			}
			w.Sleep()
		}
	}
}

// SyncStream is a stream from AcquireStream.
type SyncStream = Stream
