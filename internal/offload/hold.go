package offload

import (
	"errors"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Hold keeps v's memory from being released until Drop, for a request that owns it. A Free in between
// refuses new uses at once, and leaves the rest to the last Drop.
//
// Invariant: whoever clears an allocation's releaseOwed releases it.
func (v View) Hold() error {
	if v.owner == nil {
		return nil
	}
	return v.owner.hold()
}

// NeedsHold reports whether Hold and Drop do anything.
func (v View) NeedsHold() bool { return v.owner != nil }

func (a *allocation) hold() error {
	a.holds.Add(1)
	if a.freed.Load() {
		a.drop()
		return ErrFreed
	}
	return nil
}

// Drop undoes a Hold that has succeeded. It does not wait.
func (v View) Drop() {
	if v.owner != nil {
		v.owner.drop()
	}
}

func (a *allocation) drop() {
	switch {
	case a.holds.Add(-1) != 0:
	case a.list != nil:
		a.list.dropParts()
	case a.releaseOwed.Load() && a.releaseOwed.Swap(false):
		go func() { _ = a.waitAndRelease() }() // Free has returned, so there is no caller to report a failure to
	}
}

// releaseUnlessHeld releases an allocation that has been marked as freed, or leaves that to its holders.
func (a *allocation) releaseUnlessHeld() error {
	if a.wrapped {
		a.awaitOwnerMayFree()
	}
	a.releaseOwed.Store(true)
	if a.holds.Load() > 0 || !a.releaseOwed.Swap(false) {
		return nil
	}
	return a.waitAndRelease()
}

var errHeld = errors.New("the device stays open, since a request still owns a pinned buffer of it")

// checkNoPinnedHeld returns an error if closing d would unmap host memory that a request may still access.
// A request that owns device memory fails instead, when it next needs the device.
func (d *Device) checkNoPinnedHeld() error {
	for _, a := range snapshot(d, d.live) {
		if a.mem.Kind == driver.PinnedMemory && a.pinner == nil && !a.wrapped && a.isHeld() {
			return errHeld
		}
	}
	return nil
}
