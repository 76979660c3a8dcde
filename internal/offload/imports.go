package offload

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// The errors of Borrow that callers tell apart. After any other, a later try may succeed.
var (
	ErrRevoked     = errors.New("the owner has revoked its lease")
	ErrUnreachable = errors.New("the GPU cannot map that GPU's memory")
)

// Imports is a rank's registration cache for its neighbours' device memory. It keeps their allocations mapped
// until they are recalled, because mapping one takes hundreds of microseconds. Entries are keyed by the
// allocation's ID, since addresses are reused, and by the device that maps it. The zero value is empty,
// and it is safe for concurrent use.
//
// Collectives and messages get such memory only from Borrow, under one protocol. The owner keeps its
// buffer until every loan of it has been returned. To end a failed call it revokes the lease, and waits until
// the lease has no loans or the borrower has died. A mapping is never closed while it is on loan.
type Imports struct {
	// Logger, if not nil, is told once of each pair that the driver refuses.
	Logger *slog.Logger
	// InProcess says that the neighbours are goroutines of this process, so that their memory needs no mapping.
	InProcess bool

	mu          sync.Mutex
	mapped      map[importKey]View
	unreachable map[pair]bool
	lists       map[importKey]*List // tracked; their IDs are the serial numbers
}

type importKey struct {
	owner  int
	id     uint64
	device *Device
}

// pair is a device of this process, and a GPU of a neighbour.
type pair struct {
	device *Device
	owner  int
	gpu    driver.UUID
}

// Lease is an owner's permission to access its buffers, which it can revoke.
type Lease interface {
	// Acquire reports whether the lease is open under this number. If so, the owner waits for Release.
	Acquire(number uint64) bool
	Release()
}

// Offer is a neighbour's device memory, and the lease under which it may be used.
type Offer struct {
	Owner  int
	Ref    *Ref
	Parts  []PartRef // in place of Ref, for BorrowList
	Size   int
	Lease  Lease
	Number uint64
}

// Loan is memory that a device may access until Return.
type Loan struct {
	View
	lease Lease
}

// Shares reports whether the rank and its neighbours can map any memory of d, or with d. Otherwise they stage it in pinned memory.
func (m *Imports) Shares(d *Device) bool { return m.InProcess || d.Has(driver.Sharing) }

// Borrow maps what a neighbour offers on d.
func (m *Imports) Borrow(d *Device, o Offer) (Loan, error) {
	if err := o.checkWithin(o.Ref.Size); err != nil {
		return Loan{}, err
	}
	if !o.Lease.Acquire(o.Number) {
		return Loan{}, ErrRevoked
	}
	v, err := m.hold(d, o.Owner, o.Ref)
	if err != nil {
		o.Lease.Release()
		return Loan{}, err
	}
	loan := Loan{v.Range(int(o.Ref.Offset), o.Size), o.Lease}
	if err := o.checkWithin(int64(v.size)); err != nil { // an earlier ref with this ID gave the mapping its size
		loan.Return()
		return Loan{}, err
	}
	return loan, nil
}

func (o Offer) checkWithin(size int64) error {
	if offset := o.Ref.Offset; size <= 0 || o.Size < 0 || offset < 0 || offset > size-int64(o.Size) {
		return fmt.Errorf("%d bytes at offset %d lie outside an allocation of %d", o.Size, offset, size)
	}
	return nil
}

// BorrowOwn is Borrow for memory of this process, which needs no mapping.
func BorrowOwn(v View, lease Lease, number uint64) (Loan, error) {
	if !lease.Acquire(number) {
		return Loan{}, ErrRevoked
	}
	if v.owner != nil {
		v.owner.holds.Add(1) // its lender holds it too, so it may have been freed
	}
	return Loan{v, lease}, nil
}

// Keep lets go of the lease, and keeps the mapping until Return. The borrower must otherwise make sure that it
// accesses the memory only while the owner expects that.
func (l *Loan) Keep() {
	l.lease.Release()
	l.lease = noLease{}
}

type noLease struct{}

func (noLease) Acquire(uint64) bool { return true }
func (noLease) Release()            {}

// CanMap reports whether d can map a neighbour's allocation. It leaves no mapping behind.
func (m *Imports) CanMap(d *Device, owner int, ref *Ref) bool {
	v, err := m.hold(d, owner, ref)
	if err == nil {
		v.Drop()
		m.Drop(owner, ref.ID)
	}
	return err == nil
}

// Return ends the loan, unless there is none. No queued work may still use it.
func (l *Loan) Return() {
	if l.lease != nil {
		l.Drop()
		l.lease.Release()
		*l = Loan{}
	}
}

// hold returns a mapping of the whole allocation, which the caller must Drop.
func (m *Imports) hold(d *Device, owner int, ref *Ref) (View, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isUnreachable(d, owner, ref) {
		return View{}, ErrUnreachable
	}
	key := importKey{owner, ref.ID, d}
	if v, ok := m.mapped[key]; ok && v.Hold() == nil {
		return v, nil
	}
	if m.mapped == nil {
		m.mapped, m.unreachable = map[importKey]View{}, map[pair]bool{}
	}
	importMemory := (*Device).importMemory
	if m.InProcess {
		importMemory = (*Device).alias
	}
	v, err := importMemory(d, ref)
	if errors.Is(err, driver.ErrUnsupported) {
		m.unreachable[pair{d, owner, ref.GPU}] = true
		if m.Logger != nil {
			m.Logger.Info("data between two ranks' GPUs goes through the host", "peer", owner, "cause", err)
		}
		return View{}, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	if err != nil {
		return View{}, err
	}
	m.mapped[key] = v
	return v, v.Hold()
}

// Unreachable reports whether d is known to be unable to map an owner's memory on the GPU that ref names.
func (m *Imports) Unreachable(d *Device, owner int, ref *Ref) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.isUnreachable(d, owner, ref)
}

func (m *Imports) isUnreachable(d *Device, owner int, ref *Ref) bool {
	if !m.Shares(d) || ref.GPU != d.id && (ref.NoPeers || !d.hasPeerAccess()) {
		return true
	}
	return len(m.unreachable) > 0 && m.unreachable[pair{d, owner, ref.GPU}]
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

// Len returns how many mappings there are.
func (m *Imports) Len() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.mapped)
}

// Drop unmaps one allocation of owner, and reports whether that is done. If a stream of this process waits for
// a collective, the driver cannot unmap anything, and that collective may need the owner. A goroutine then
// unmaps the allocation as soon as it can.
func (m *Imports) Drop(owner int, id uint64) (unmapped bool) {
	return m.dropIf(func(k importKey) bool { return k.owner == owner && k.id == id })
}

// DropOwner is Drop for all the allocations of owner.
func (m *Imports) DropOwner(owner int) { m.dropIf(func(k importKey) bool { return k.owner == owner }) }

// Close is Drop for everything.
func (m *Imports) Close() { m.dropIf(func(importKey) bool { return true }) }

func (m *Imports) dropIf(match func(importKey) bool) (unmapped bool) {
	dropped := map[importKey]View{}
	m.mu.Lock()
	for key, v := range m.mapped {
		if match(key) {
			dropped[key] = v
		}
	}
	m.mu.Unlock()
	unmapped = true
	for key, v := range dropped {
		if v.owner.markFreed() {
			go m.unmap(key, v)
		}
		if key.device.awaitUnlessBlocked(context.Background(), v.owner.released.Load) {
			m.forget(key, v)
		} else {
			unmapped = false
		}
	}
	return unmapped
}

// unmap releases a mapping that has been marked as freed, once it is no longer on loan.
func (m *Imports) unmap(key importKey, v View) {
	_ = v.owner.releaseUnlessHeld()                                  // a device that cannot unmap has failed, and says so to its users
	_ = poll(context.Background(), condition(v.owner.released.Load)) // cannot fail
	m.forget(key, v)
}

func (m *Imports) forget(key importKey, v View) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mapped[key] == v {
		delete(m.mapped, key)
	}
	m.forgetLists(func(l *List) bool { return l.owner.freed.Load() })
}
