package offload

import (
	"cmp"
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// SyncStream is a stream for a caller that waits for the work it queues, such as a blocking
// collective. It comes from the device's pool of idle streams, and only one goroutine at a time
// may use it, from AcquireStream until Release.
//
// The device's part of an operation is asynchronous. The host's part runs on the caller's
// goroutine before the method returns, which is faster than handing it to another goroutine.
// The stream does not record which memory it uses, so the caller must wait for its work before
// it frees an operand.
type SyncStream struct {
	streamCore

	queued uint64 // operations begun
	synced uint64 // operations known to be complete
	moved  uint64 // the latest operation that has ended with a move
	polls  int    // for a notice

	marks      [depth]driver.Event // by index; created on first use
	work       work                // reused, since an operation's tasks have run once it is queued
	scratch    [scratchKinds]View
	exactState View     // for driver.Accumulation; empty until one needs it
	freed      []*block // of the pool, which queued work may still use

	// These are reused for the operands of each kernel.
	moves []driver.Move
	boxes []driver.Box
	views []View
}

// AcquireStream returns an idle stream of the device, or a new one if none is idle. The device
// cannot close until the caller has called Release.
func (d *Device) AcquireStream() (*SyncStream, error) {
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	d.mu.Lock()
	if n := len(d.idle); n > 0 {
		s := d.idle[n-1]
		d.idle = d.idle[:n-1]
		d.mu.Unlock()
		return s, nil
	}
	d.mu.Unlock()
	drv, err := d.drv.NewStream()
	if err != nil {
		d.guard.Release()
		return nil, err
	}
	s := new(SyncStream)
	s.init(d, drv, s)
	return s, nil
}

// Release waits for the stream's work and returns the stream to the device. A stream that has
// failed is closed instead.
func (s *SyncStream) Release() error {
	d := s.device
	defer d.guard.Release()
	if err := cmp.Or(s.Wait(), s.failed()); err != nil {
		_ = s.close() // it would only repeat err
		return err
	}
	s.returnFreed()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.idle = append(d.idle, s)
	return nil
}

// returnFreed gives the pool what has been freed on the stream, whose work is complete.
func (s *SyncStream) returnFreed() {
	if len(s.freed) == 0 {
		return
	}
	for _, b := range s.freed {
		s.device.pool.give(b, use{})
	}
	clear(s.freed)
	s.freed = s.freed[:0]
	s.device.limitPool()
}

// close waits for the driver's stream, and then frees everything that s holds.
func (s *SyncStream) close() error {
	errs := []error{poll(context.Background(), s.drv)}
	s.returnFreed()
	errs = append(errs, s.freeStaging(s.scratch[:]...)...)
	for _, e := range s.marks {
		if e != nil {
			errs = append(errs, e.Close())
		}
	}
	return errors.Join(append(errs, s.drv.Close())...)
}

// Device returns the stream's device.
func (s *SyncStream) Device() *Device { return s.device }

// pollsPerQuery is how often Done looks for a notice before it asks the driver, which only has to tell it of
// a failure.
const pollsPerQuery = 256

// Done reports whether all the work queued so far is complete. It calls the driver only if
// something was queued since it last reported true.
func (s *SyncStream) Done() (bool, error) {
	if s.moved == s.queued && s.synced != s.queued {
		expected, arrived := s.drv.Notice()
		s.polls++
		if arrived {
			s.synced = s.queued
		} else if expected && s.polls%pollsPerQuery != 0 {
			return false, nil
		}
	}
	if s.synced == s.queued {
		return true, nil
	}
	done, err := s.drv.Done()
	if done && err == nil {
		s.synced = s.queued
	}
	return done, err
}

// Wait waits for all the work queued so far.
func (s *SyncStream) Wait() error { return poll(context.Background(), s) }

// begin starts an operation, unless the stream has failed.
func (s *SyncStream) begin() error {
	if err := s.failed(); err != nil {
		return err
	}
	s.queued++
	return nil
}

// Copy queues copying src to dst, which has the same size. They may overlap.
func (s *SyncStream) Copy(dst, src View) error {
	if err := s.begin(); err != nil {
		return err
	}
	if s.device.isMixed(dst) || s.device.isMixed(src) {
		return copyParts(dst, src, s.Copy)
	}
	if s.device.isShortMove(dst, src) {
		return s.moveShort(dst, src)
	}
	return s.queueCopy(dst, src)
}

func (s *SyncStream) queueCopy(dst, src View) error {
	if nothingToCopy(dst, src) {
		return nil
	}
	defer s.work.dropOperands()
	return s.copy(&s.work, dst, src)
}

// Fill queues filling dst with copies of element.
func (s *SyncStream) Fill(dst View, element []byte) error {
	if err := s.begin(); err != nil || dst.size == 0 {
		return err
	}
	return s.fill(dst, element, s.queueCopy)
}

// Fold queues a fold on the given side. The operands have equally many elements, and a
// destination either is exactly a source or overlaps none. The host does the fold instead if the
// device cannot load a defined operator yet.
func (s *SyncStream) Fold(side Side, k *fold.Kernel, pass fold.Pass, dsts, srcs []View) error {
	if err := s.begin(); err != nil || srcs[0].size == 0 {
		return err
	}
	defer s.work.dropOperands()
	return s.fold(&s.work, side, k, pass, dsts, srcs)
}

// Alloc returns device memory from the pool, for work that is queued on s from now on.
func (s *SyncStream) Alloc(size int) (View, error) {
	if err := s.failed(); err != nil {
		return View{}, err
	}
	return s.allocPooled(size)
}

// Free returns memory from Alloc to the pool when the stream is released, without waiting
// for its work. It does wait for other streams that use v, and for any other kind of memory.
func (s *SyncStream) Free(v View) error {
	a, err := v.beginFree()
	if a == nil {
		return err
	}
	if !s.isFromPool(a) {
		return cmp.Or(s.Wait(), a.releaseUnlessHeld())
	}
	a.awaitUsers()
	s.freePooled(a)
	return nil
}

// The methods below implement hostQueue. Marks are driver events, and tasks run on the caller's
// goroutine, so the device never has to wait for one.

func (s *SyncStream) captured() bool { return false }

func (s *SyncStream) reserve() error { return nil }

func (s *SyncStream) mark(index int) (mark, error) {
	if s.marks[index] == nil {
		e, err := s.device.drv.NewEvent()
		if err != nil {
			return 0, err
		}
		s.marks[index] = e
	}
	return mark(index + 1), s.drv.Record(s.marks[index])
}

// firstMark needs no event if all earlier operations are known to be complete.
func (s *SyncStream) firstMark() (mark, error) {
	if s.synced+1 == s.queued {
		return 0, nil
	}
	return s.mark(0)
}

func (s *SyncStream) run(t task) error {
	if t.after != 0 {
		if err := poll(context.Background(), s.marks[t.after-1]); err != nil {
			return err
		}
	}
	return t.run(t.work, t.piece)
}

func (s *SyncStream) await() error { return nil }

func (s *SyncStream) allocPooled(size int) (View, error) { return s.device.allocPooled(nil, size) }

func (s *SyncStream) freePooled(a *allocation) {
	removeFrom(s.device, s.device.live, a)
	s.freed = append(s.freed, a.block)
}
