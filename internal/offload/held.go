package offload

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// held tracks whether any of a device's streams is held.
//
// Loading a precompiled kernel and releasing memory wait for held streams, and meanwhile keep other threads out of the
// driver. No held stream needs the driver, but the peer that it waits for may first need this process to queue
// something else. So the engine makes those calls only while no stream is held.
type held struct {
	mu      sync.RWMutex // locked for such a call, and read-locked to count a hold
	entries atomic.Int32 // of all gates
	calls   atomic.Int32 // host functions, of gates and of graphs, which may wait for a peer

	builtIn atomic.Bool  // all built-in kernels are loaded
	defined sync.Map     // the ir.Program.Key of each defined operator that is
	mark    atomic.Int64 // for fold.DefinedSince
}

// add counts a hold, before it is queued.
func (h *held) add(counter *atomic.Int32) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	counter.Add(1)
}

// waitsForPeer reports whether a stream has a collective or a message pending.
func (d *Device) waitsForPeer() bool {
	if d.held.calls.Load() > 0 {
		return true
	}
	bindings := d.bindings.Load()
	return bindings != nil && slices.ContainsFunc(*bindings, (*Binding).Pending)
}

// ifNoneHeld calls f, and reports true, unless a stream may be held. No hold is queued meanwhile.
func (d *Device) ifNoneHeld(f func()) bool {
	isHeld := func() bool { return d.held.entries.Load() > 0 || d.waitsForPeer() }
	if isHeld() {
		return false
	}
	d.held.mu.Lock()
	defer d.held.mu.Unlock()
	if isHeld() {
		return false
	}
	f()
	return true
}

// WhenNoneHeld makes a call that waits for held streams, as soon as there are none.
func (d *Device) WhenNoneHeld(call func() error) (err error) {
	_ = poll(context.Background(), condition(func() bool { // cannot fail
		return d.ifNoneHeld(func() { err = call() })
	}))
	return err
}

// loadBeforeHold loads all built-in kernels, and the operators that the process has passed to any call so
// far. A program that always has a held stream would have no later chance to, on a device whose loading waits for those.
func (d *Device) loadBeforeHold() error {
	h := &d.held
	if !d.Has(driver.Precompiled) {
		return nil
	}
	if !h.builtIn.Load() {
		if err := d.drv.LoadBuiltIn(); err != nil {
			return err
		}
		h.builtIn.Store(true)
	}
	kernels, mark := fold.DefinedSince(h.mark.Load())
	for _, k := range kernels {
		// After a failure, a fold that needs the operator tries again and reports it.
		if ready, err := d.loadDefined(k); !ready && err == nil {
			return nil
		}
	}
	if len(kernels) > 0 {
		h.mark.Store(mark)
	}
	return nil
}

// loadDefined reports whether a defined operator is loaded. It is not if that would have had to wait for a held
// stream.
func (d *Device) loadDefined(k *fold.Kernel) (ready bool, err error) {
	if _, loaded := d.held.defined.Load(k.Program.Key); loaded {
		return true, nil
	}
	load := func() { err = d.drv.Load(k) }
	if !d.Has(driver.Precompiled) {
		load()
	} else if !d.ifNoneHeld(load) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	d.held.defined.Store(k.Program.Key, true)
	return true, nil
}

// CanLaunch reports whether d can launch an operator, and get the host's bits, without waiting for a held stream. k may be nil.
func (d *Device) CanLaunch(k *fold.Kernel) bool {
	switch {
	case k == nil:
		return true
	case k.Code == fold.User || d.info.Computes(k) != nil:
		return false
	case k.Program == nil:
		return true
	}
	if !d.guard.Acquire() {
		return false
	}
	defer d.guard.Release()
	ready, _ := d.loadDefined(k) // the host then does the work
	return ready
}
