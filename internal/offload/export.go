package offload

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// recallAgain is the time between recalls of an allocation that an importer cannot unmap yet.
const recallAgain = 10 * time.Millisecond

// Ref identifies a view of device memory to another rank on the same host. It holds no
// pointers.
type Ref struct {
	Handle driver.Handle
	ID     uint64 // of the allocation; the exporter never uses one twice, and 0 is one that it has not exported
	Size   int64  // of the allocation
	Offset int64
	GPU    driver.UUID // the ID of the device
	// NoPeers says that the exporter has turned peer access off.
	NoPeers bool
}

// PartRef identifies a part of a list to another process.
type PartRef struct {
	Ref  Ref
	Size int
}

// Importers is a set of processes that may import what is exported to it.
type Importers interface {
	// Recall asks them to unmap the allocation, and returns once none will access it again. It reports
	// whether all have unmapped it. One that has a stream waiting for a collective cannot, and does so later.
	Recall(id uint64) (unmapped bool)
}

// export is the state of a root allocation that other processes may have mapped.
type export struct {
	handle    driver.Handle
	id        uint64 // 0 if the driver will never export it
	importers []Importers

	aliases     int
	releaseOwed bool // the root has been freed, and is released with its last alias
}

var lastExport atomic.Uint64

// Exportable reports whether Export is likely to work on v, or on each part of a list.
func (v View) Exportable() bool {
	if v.IsList() {
		return v.owner.list.exportable
	}
	return v.Kind() == driver.DeviceMemory && v.owner.root != nil && v.owner.root.mem.Origin == driver.Allocated
}

// Export returns a reference by which the importers can map v, which is device or managed memory, and reports
// whether the driver allows that. If not, the reference names only the GPU. All views of one allocation
// of the driver share a mapping, which is recalled from the importers before that is released.
// The caller has checked Imports.Shares.
//
// v itself may be marked as freed: a collective on a stream runs after the Free that was queued behind it.
func Export(v View, to Importers) (Ref, bool) {
	d := v.Device()
	ref := Ref{GPU: d.id, NoPeers: !d.hasPeerAccess()}
	if !v.Exportable() {
		return ref, false
	}
	root := v.owner.root
	root.mu.Lock()
	defer root.mu.Unlock()
	if root.freed.Load() {
		return ref, false
	}
	if root.export == nil {
		switch handle, err := d.handleOf(root); {
		case err == nil:
			root.export = &export{handle: handle, id: lastExport.Add(1)}
			addOwnExport(root)
		case errors.Is(err, driver.ErrUnsupported):
			root.export = new(export)
		}
	}
	e := root.export
	if e == nil || e.id == 0 {
		return ref, false
	}
	if !slices.Contains(e.importers, to) {
		e.importers = append(e.importers, to)
	}
	ref.Handle, ref.ID, ref.Size, ref.Offset = e.handle, e.id, int64(root.mem.Size), int64(v.Addr()-root.mem.Addr)
	return ref, true
}

// handleOf returns the driver's handle of a root. Without Sharing only ranks of this process use the reference, and they need none.
func (d *Device) handleOf(root *allocation) (driver.Handle, error) {
	if !d.Has(driver.Sharing) {
		return driver.Handle{}, nil
	}
	return d.drv.Export(root.mem)
}

// recall recalls an allocation that has been marked as freed, and reports whether all importers have unmapped it.
func (e *export) recall() (unmapped bool) {
	unmapped = true
	for _, to := range e.importers {
		unmapped = to.Recall(e.id) && unmapped
	}
	return unmapped
}

// recallOwn recalls memory that the engine is to release, and reports whether that took less than
// blockedWait. Otherwise a goroutine releases it once it is unmapped.
func (a *allocation) recallOwn() bool {
	e, d := a.export, a.device
	done := make(chan struct{})
	go func() {
		defer close(done)
		// A neighbour cannot unmap while its stream is held, and that stream may need the caller of Device.Close.
		for !e.recall() && (a.isGuardState || !d.guard.Closed()) {
			time.Sleep(recallAgain)
		}
	}()
	timer := time.NewTimer(blockedWait)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		d.releaseLater(func() {
			<-done
			_ = a.release() // Free has returned, so there is no caller to report a failure to
		})
		return false
	}
}
