package offload

import (
	"fmt"
	"maps"
)

// keptLists bounds the lists that Imports keeps. Their owners do not say when they have stopped using one.
const keptLists = 256

// BorrowList is Borrow for a list. Its owner has given it a serial number, under which the parts never change.
func (m *Imports) BorrowList(d *Device, o Offer, serial uint64) (Loan, error) {
	if !o.Lease.Acquire(o.Number) {
		return Loan{}, ErrRevoked
	}
	key := importKey{o.Owner, serial, d}
	v, err := m.holdList(key), error(nil)
	if v.size == 0 {
		v, err = m.mapList(key, o.Parts)
	}
	loan := Loan{v, o.Lease}
	if err == nil && v.size != o.Size {
		err = fmt.Errorf("the parts of a list of %d bytes have %d", o.Size, v.size)
	}
	if err != nil {
		loan.Return()
	}
	return loan, err
}

// holdList returns a list that is mapped already, which the caller must Drop, or else an empty view.
func (m *Imports) holdList(key importKey) View {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.lists[key]; l != nil && l.View().Hold() == nil {
		return l.View()
	}
	return View{}
}

// mapList maps the parts of a list and keeps that. Unless it fails, the caller must Drop the result.
func (m *Imports) mapList(key importKey, parts []PartRef) (View, error) {
	l := new(List)
	l.Grow(len(parts))
	for _, part := range parts { // a copy, since the owner's memory may become zeros
		mapped, err := m.Borrow(key.device, Offer{Owner: key.owner, Ref: &part.Ref, Size: part.Size, Lease: noLease{}})
		if err != nil {
			return View{}, err
		}
		defer mapped.Return()
		l.Append(mapped.View)
	}
	l.Track()
	if err := l.View().Hold(); err != nil {
		l.Untrack()
		return View{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	full, replaced := len(m.lists) >= keptLists, m.lists[key]
	m.forgetLists(func(other *List) bool { return full || other == replaced })
	if m.lists == nil {
		m.lists = map[importKey]*List{}
	}
	m.lists[key] = l
	return l.View(), nil
}

// forgetLists forgets some lists. The parts of one that is on loan stay mapped until that has been returned. The
// caller holds the lock.
func (m *Imports) forgetLists(match func(*List) bool) {
	maps.DeleteFunc(m.lists, func(_ importKey, l *List) bool {
		if !match(l) {
			return false
		}
		l.Untrack()
		return true
	})
}
