package offload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// blockedWait is how long a call waits for memory to be unmapped or released before it leaves that to a
	// goroutine. The driver does neither while a stream waits for a collective, which may be waiting for the caller.
	blockedWait = 5 * time.Millisecond
	// trimWait is how long a call that trims the pool in passing waits for the driver to release the chunks.
	// That may take until all streams are idle, which the caller has not asked to wait for.
	trimWait = 100 * time.Millisecond
	// roomWait is how long an allocation on a full device waits for frees that are under way.
	roomWait = 2 * time.Second
)

// beginFree marks v's allocation as freed and returns it. The caller must release it. For memory
// that the engine did not hand out, it returns nil and no error.
func (v View) beginFree() (*allocation, error) {
	a := v.owner
	switch {
	case a == nil:
		return nil, nil
	case !a.wrapped && v.size != a.mem.Size && !a.freed.Load():
		return nil, fmt.Errorf("buffer is %d bytes of an allocation of %d: free the whole", v.size, a.mem.Size)
	case !a.markFreed():
		return nil, fmt.Errorf("%w already", ErrFreed)
	}
	a.closePlans()
	return a, nil
}

// markFreed makes further uses of a fail. Only its first call returns true.
func (a *allocation) markFreed() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.freed.Swap(true) {
		return false
	}
	for l := range a.lists {
		a.takeOver(l)
	}
	return true
}

// Free waits for the streams that use v's allocation, and then frees it. If requests hold it, that
// happens when the last of them has ended, and Free does not wait, unless v wraps memory of another
// library or of the pool.
func Free(v View) error {
	a, err := v.beginFree()
	if a == nil {
		return err
	}
	return a.releaseUnlessHeld()
}

// Free frees v's allocation once the work queued so far is done. It does not wait for that.
func (s *Stream) Free(v View) error {
	if !s.guard.Acquire() {
		return ErrClosed
	}
	defer s.guard.Release()
	if s.isCaptured() {
		return notCapturable("a free")
	}
	a, err := v.beginFree()
	if a == nil {
		return err
	}
	if !s.isFromPool(a) || a.awaitsCapture() {
		a.mu.Lock()
		a.uses = append(a.uses, use{s, s.queued.Add(1)})
		a.mu.Unlock()
		s.pendingFrees.Add(1)
		go func() {
			defer s.pendingFrees.Add(-1)
			if err := a.releaseUnlessHeld(); err != nil {
				s.fail(err)
			}
		}()
		return nil
	}
	for _, u := range a.uses {
		if u.stream != s && !u.complete() && !s.isOrderedAfter(u) {
			err = errors.Join(err, s.orderAfter(u.stream))
		}
	}
	s.mu.Lock() // an operation that began before beginFree must finish queuing first
	defer s.mu.Unlock()
	s.freePooled(a)
	return err
}

// isFromPool reports whether a came from the pool of the stream's device, and no request holds it, so
// that it can be freed in the stream's order.
func (s *streamCore) isFromPool(a *allocation) bool {
	return a.block != nil && a.device == s.device && a.holds.Load() == 0
}

// awaitUsers waits for the work that is queued on a so far.
func (a *allocation) awaitUsers() {
	for _, u := range a.pendingUses() {
		if !u.complete() {
			u.stream.waitIdle()
		}
	}
}

// awaitsCapture reports whether work on a may be pending on a stream that is being captured. Nobody can wait for
// that stream until the capture ends.
func (a *allocation) awaitsCapture() bool {
	return slices.ContainsFunc(a.pendingUses(), func(u use) bool { return !u.complete() && u.stream.isCaptured() })
}

// isOwn reports whether nobody but the engine knows when a's memory is released. Where that could have to wait for
// the caller of Free, it is left to a goroutine.
func (a *allocation) isOwn() bool {
	return a.device != nil && !a.wrapped && a.mem.Origin != driver.Pinned && a.mem.Origin != driver.Imported
}

// waitAndRelease waits for the streams and importers that use a, and releases it. The caller has
// marked it as freed.
func (a *allocation) waitAndRelease() error {
	d := a.device
	if a.isOwn() && a.awaitsCapture() {
		d.releaseLater(func() {
			a.awaitUsers()
			_ = a.waitAndRelease() // Free has returned, so there is no caller to report a failure to
		})
		return nil
	}
	a.awaitUsers()
	if a.export != nil && !a.recallOwn() {
		return nil
	}
	return a.release()
}

func (a *allocation) release() error {
	if a.shared != nil {
		return a.shared.Release()
	}
	if a.free != nil {
		return a.free()
	}
	d := a.device
	switch {
	case a.wrapped:
		a.releaseWrap()
	case a.aliasOf != nil:
		a.aliasOf.dropAlias()
	case a.block != nil:
		d.pool.give(a.block, use{})
		d.limitPool()
	case a.mem.Size > 0:
		d.removeRoot(a)
		if a.export != nil && !a.retireExport() {
			return nil
		}
		return a.releaseToDriver()
	}
	a.markReleased()
	return nil
}

func (a *allocation) releaseToDriver() (err error) {
	d, released := a.device, false
	release := func() error { return d.drv.Release(a.mem) }
	_ = poll(context.Background(), condition(func() bool { // cannot fail
		released = d.ifNoneHeld(func() { err = release() })
		return released || a.isOwn() && d.waitsForPeer()
	}))
	if released {
		a.markReleased()
		return err
	}
	d.releaseLater(func() {
		_ = d.WhenNoneHeld(release) // Free has returned, so there is no caller to report a failure to
		a.markReleased()
	})
	return nil
}

func (a *allocation) markReleased() {
	if a.pinner != nil {
		a.pinner.Unpin()
	}
	a.released.Store(true)
	removeFrom(a.device, a.device.live, a)
}

// releaseLater runs release on a goroutine, for which an allocation on a full device waits.
func (d *Device) releaseLater(release func()) {
	d.pendingReleases.Add(1)
	go func() {
		defer d.pendingReleases.Add(-1)
		release()
	}()
}

// awaitUnlessBlocked waits for a goroutine that releases memory of d, and reports whether it is done. After
// blockedWait, it stops as soon as a stream waits for a collective. It also stops when ctx ends.
func (d *Device) awaitUnlessBlocked(ctx context.Context, done func() bool) bool {
	deadline := backoff.Now() + blockedWait
	_ = poll(ctx, condition(func() bool { // the result says whether ctx has ended too soon
		return done() || backoff.Now() > deadline && d.waitsForPeer()
	}))
	return done()
}

// awaitFrees waits for the allocations that other goroutines are releasing.
func (d *Device) awaitFrees() {
	_ = poll(context.Background(), condition(func() bool { return len(snapshot(d, d.live)) == 0 })) // cannot fail
}
