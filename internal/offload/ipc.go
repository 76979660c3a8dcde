package offload

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// recallWait is how long Free waits for importers to unmap an allocation before it leaves the
	// rest to a goroutine. An importer cannot unmap while one of its streams is blocked, and that
	// stream may be waiting for the caller of Free.
	recallWait = 5 * time.Millisecond
	// pendingRecallWait is how long an allocation on a full device waits for those goroutines.
	pendingRecallWait = 2 * time.Second
)

// Ref identifies a view of device memory to another process on the same host. It holds no
// pointers.
type Ref struct {
	Handle driver.Handle
	ID     uint64 // of the allocation; the exporter never uses one twice
	Size   int64  // of the allocation
	Offset int64
}

// Importers is a set of processes that may import what is exported to it.
type Importers interface {
	// Recall asks them to unmap the allocation, and returns once none has it mapped.
	Recall(id uint64)
}

type export struct {
	handle    driver.Handle
	id        uint64
	refused   bool
	importers []Importers
}

var lastExport atomic.Uint64

// Exportable reports whether Export is likely to work on v.
func (v View) Exportable() bool {
	return v.Kind() == driver.DeviceMemory && v.owner.mem.Origin == driver.Allocated
}

// Export returns a reference by which the importers can map v, and reports whether the driver
// allows that. The memory is recalled from them before it is released.
func Export(v View, to Importers) (Ref, bool) {
	if !v.Exportable() {
		return Ref{}, false
	}
	a := v.owner
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.freed.Load() {
		return Ref{}, false
	}
	if a.export == nil {
		handle, err := a.device.drv.Export(a.mem)
		a.export = &export{handle: handle, id: lastExport.Add(1), refused: err != nil}
	}
	e := a.export
	if e.refused {
		return Ref{}, false
	}
	if !slices.Contains(e.importers, to) {
		e.importers = append(e.importers, to)
	}
	return Ref{e.handle, e.id, int64(a.mem.Size), int64(v.offset)}, true
}

// recall asks all importers to unmap a, and reports whether they did so within recallWait. If
// they did not, a goroutine releases a once they have.
func (a *allocation) recall() bool {
	e, d := a.export, a.device
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, to := range e.importers {
			to.Recall(e.id)
		}
	}()
	timer := time.NewTimer(recallWait)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		d.pendingRecalls.Add(1)
		go func() {
			defer d.pendingRecalls.Add(-1)
			<-done
			_ = a.release() // Free has returned, so there is no caller to report a failure to
		}()
		return false
	}
}

// awaitRecalls waits, for at most pendingRecallWait, until all recalled memory is released.
func (d *Device) awaitRecalls() {
	ctx, cancel := context.WithTimeout(context.Background(), pendingRecallWait)
	defer cancel()
	_ = poll(ctx, condition(func() bool { return d.pendingRecalls.Load() == 0 })) // after a timeout the caller tries anyway
}

// Imports is the registration cache for other processes' allocations: it keeps them mapped,
// because mapping one takes hundreds of microseconds. Entries are keyed by the allocation's ID,
// since addresses are reused. The zero value is empty, and it is safe for concurrent use.
type Imports struct {
	mu     sync.Mutex
	mapped map[importKey]View
}

type importKey struct {
	owner int
	id    uint64
}

// View returns size bytes of what owner exported, mapped on d.
func (m *Imports) View(d *Device, owner int, ref *Ref, size int) (View, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := importKey{owner, ref.ID}
	v, ok := m.mapped[key]
	if !ok || v.Device() != d || v.Readable() != nil {
		_ = Free(v) // a process maps a handle on one device at a time; it may be freed already
		delete(m.mapped, key)
		var err error
		if v, err = d.importMemory(ref); err != nil {
			return View{}, err
		}
		if m.mapped == nil {
			m.mapped = map[importKey]View{}
		}
		m.mapped[key] = v
	}
	return v.Range(int(ref.Offset), size), nil
}

func (d *Device) importMemory(ref *Ref) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	mem, err := d.drv.Import(ref.Handle, int(ref.Size))
	if err != nil {
		return View{}, err
	}
	return d.register(&allocation{mem: mem}), nil
}

// Len returns how many allocations are mapped.
func (m *Imports) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.mapped)
}

// Drop unmaps one allocation of owner.
func (m *Imports) Drop(owner int, id uint64) {
	m.dropIf(func(k importKey) bool { return k == importKey{owner, id} })
}

// DropOwner unmaps all the allocations of owner.
func (m *Imports) DropOwner(owner int) { m.dropIf(func(k importKey) bool { return k.owner == owner }) }

// Close unmaps everything.
func (m *Imports) Close() { m.dropIf(func(importKey) bool { return true }) }

// dropIf unmaps the matching entries. It does so without the lock, because unmapping may wait for
// a stream that is blocked on a collective.
func (m *Imports) dropIf(match func(importKey) bool) {
	var dropped []View
	m.mu.Lock()
	for key, v := range m.mapped {
		if match(key) {
			dropped = append(dropped, v)
			delete(m.mapped, key)
		}
	}
	m.mu.Unlock()
	for _, v := range dropped {
		_ = Free(v) // closing its device may have freed it
	}
}
