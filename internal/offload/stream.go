package offload

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Stream is the queue of copies and folds behind accel.Stream. Its operands may be in any memory,
// and it is safe for concurrent use.
//
// Queuing never waits: the host's part of an operation runs later, in the stream's order, on the
// goroutine of the stream's gate. Operations are numbered from 1, and each allocation records the
// last one that uses it, so that Free can wait for that.
type Stream struct {
	streamCore
	guard guard.Guard
	mu    sync.Mutex // held while one operation is being queued

	queued       atomic.Uint64               // operations begun
	synced       atomic.Uint64               // operations known to be complete
	pendingFrees atomic.Int32                // frees that a goroutine has not finished yet
	recovered    atomic.Pointer[pastFailure] // of the default stream
	dependents   dependents
	detours      detours
	claim        claim
	gate         atomic.Pointer[gate] // nil until the first host work
	private      atomic.Bool          // see NewPrivateStream
	unqueried    atomic.Bool          // others may have queued work that the driver's Done does not cover

	// Under mu: an event that noteProgress has recorded behind operation number probed, or nil.
	probe  driver.Event
	probed uint64

	// Under mu.
	capture     uint64 // the driver's number of the capture that the present operation is recorded in, or 0
	lastHold    uint64 // the latest operation that may wait for a peer
	counter     streamCounter
	statusWord  View
	stepKernels *stepKernels // nil until a guarded staging has been queued
}

// NewStream returns a stream that is ordered with no other.
func (d *Device) NewStream() (*Stream, error) { return d.newStream(d.drv.NewStream) }

// NewPrivateStream returns a stream that the program does not see. Its users report its failure, so Device.Close does not.
func (d *Device) NewPrivateStream() (*Stream, error) {
	s, err := d.NewStream()
	if err == nil {
		s.private.Store(true)
	}
	return s, err
}

// AdoptStream queues work on a stream that somebody else owns.
func (d *Device) AdoptStream(handle uintptr) (*Stream, error) {
	s, err := d.newStream(func() (driver.Stream, error) { return d.drv.AdoptStream(handle) })
	if err == nil {
		s.expose()
	}
	return s, err
}

// expose notes that others can queue work on the stream.
func (s *Stream) expose() {
	if !s.device.Has(driver.StreamQuery) {
		s.unqueried.Store(true)
	}
}

func (d *Device) newStream(create func() (driver.Stream, error)) (*Stream, error) {
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	defer d.guard.Release()
	drv, err := create()
	if err != nil {
		return nil, err
	}
	s := new(Stream)
	s.init(d, drv, s)
	addTo(d, d.streams, s)
	return s, nil
}

// DefaultStream returns the same stream every time. It lasts as long as the device.
func (d *Device) DefaultStream() (*Stream, error) {
	if d.guard.Closed() {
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

// Device returns the stream's device.
func (s *Stream) Device() *Device { return s.device }

// Handle returns what the back end's own API calls the stream, or 0 once it is closed.
func (s *Stream) Handle() uintptr {
	if s.guard.Closed() {
		return 0
	}
	s.expose()
	return s.drv.Handle()
}

// begin starts queuing one operation, and end finishes that.
func (s *Stream) begin() error {
	if !s.guard.Acquire() {
		return ErrClosed
	}
	if err := s.failed(); err != nil {
		s.guard.Release()
		return err
	}
	s.mu.Lock()
	s.queued.Add(1)
	var err error
	if s.capture, err = s.drv.Capture(); err != nil {
		s.end()
	}
	return err
}

func (s *Stream) end() {
	s.capture = 0
	s.mu.Unlock()
	s.guard.Release()
}

// newWork returns an empty description for the operation that is being queued. Each needs its
// own, because its tasks run later.
func (s *Stream) newWork() *work { return &work{seq: s.queued.Load()} }

// Sync waits for the work that was queued before it.
func (s *Stream) Sync(ctx context.Context) error {
	if !s.guard.Acquire() {
		return ErrClosed
	}
	defer s.guard.Release()
	if err := s.sync(ctx); err != nil {
		s.recoverIfDefault(err)
		return err
	}
	if s.pendingFrees.Load() != 0 {
		if err := cmp.Or(poll(ctx, condition(s.freesDone)), s.failed()); err != nil {
			return err
		}
	}
	s.device.limitPool()
	return nil
}

func (s *Stream) freesDone() bool { return s.pendingFrees.Load() == 0 }

func (s *Stream) sync(ctx context.Context) error {
	queued, idle, err := s.isIdle()
	if !idle && err == nil {
		var e driver.Event
		if e, queued, err = s.fence(ctx); err == nil {
			err = pollBehind(ctx, s.gate.Load(), e)
			s.device.releaseEvent(e)
		}
	}
	if errors.Is(err, errInCapture) {
		return err
	}
	if err = s.waitResult(ctx, queued, err); err == nil {
		s.markComplete(queued)
	}
	return err
}

// isIdle reports whether the device has done all the operations so far, and returns their number. That is
// quicker than an event, which the device has to reach.
func (s *Stream) isIdle() (queued uint64, idle bool, err error) {
	if s.unqueried.Load() || !s.mu.TryLock() {
		return 0, false, nil
	}
	defer s.mu.Unlock()
	queued = s.queued.Load()
	if s.isCaptured() {
		return queued, false, errInCapture
	}
	idle, err = s.drv.Done()
	return queued, idle, err
}

// noteProgress finds out what it can of how far the device is, without waiting. A stream that is never idle
// gets an event, at which a later call looks.
func (s *Stream) noteProgress() {
	if !s.guard.Acquire() {
		return
	}
	defer s.guard.Release()
	if queued, idle, _ := s.isIdle(); idle { // the stream's next wait reports a failure
		hostOrder.Load()
		s.markComplete(queued)
		return
	}
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if s.probe != nil {
		if done, _ := s.probe.Done(); !done {
			return
		}
		hostOrder.Load()
		s.markComplete(s.probed)
		s.device.releaseEvent(s.probe)
	}
	s.probe, s.probed, _ = s.recordFence()
}

// markComplete notes that the operations up to number seq are done.
func (s *Stream) markComplete(seq uint64) { raise(&s.synced, seq) }

// raise sets a counter to value, unless it is higher already.
func raise(counter *atomic.Uint64, value uint64) {
	for old := counter.Load(); old < value && !counter.CompareAndSwap(old, value); {
		old = counter.Load()
	}
}

// waitIdle waits until nothing queued so far touches memory any more.
func (s *Stream) waitIdle() {
	if !s.guard.Acquire() {
		_ = poll(context.Background(), condition(func() bool { return s.synced.Load() == allComplete })) // cannot fail
		return
	}
	defer s.guard.Release()
	// The stream keeps a failure for its owner's next wait.
	_ = poll(context.Background(), condition(func() bool { return !errors.Is(s.sync(context.Background()), errInCapture) }))
}

// Drain waits for the stream's work, also while the stream is being closed, and returns its failure.
func (s *Stream) Drain() error {
	s.waitIdle()
	return s.failed()
}

// allComplete is the value of synced once a stream is closed.
const allComplete = ^uint64(0)

// Close waits for the stream's work, and releases it.
func (s *Stream) Close() error {
	if s.isDefault() {
		return errors.New("the default stream closes with its device")
	}
	if s.guard.Closed() {
		return ErrClosed
	}
	if s.isCaptured() {
		return errInCapture
	}
	return s.close()
}

func (s *Stream) isDefault() bool {
	s.device.mu.Lock()
	defer s.device.mu.Unlock()
	return s == s.device.defaultStream
}

func (s *Stream) close() error {
	first := s.guard.Close()
	s.guard.Wait()
	if !first {
		s.waitIdle()
		return nil
	}
	errs := []error{s.sync(context.Background())}
	if s.probe != nil {
		s.device.releaseEvent(s.probe)
	}
	if g := s.gate.Load(); g != nil {
		g.drain()
		s.outgrown = append(s.outgrown, g.words, g.guardState)
	}
	s.detours.close()
	s.device.lines.giveCounter(s.counter)
	errs = append(errs, s.freeStaging()...)
	errs = append(errs, s.drv.Close())
	defer removeFrom(s.device, s.device.streams, s)
	before := s.failed()
	s.synced.Store(allComplete)
	s.device.limitPool()
	_ = poll(context.Background(), condition(s.freesDone)) // cannot fail
	if before == nil {
		errs = append(errs, s.failed())
	}
	return errors.Join(errs...)
}
