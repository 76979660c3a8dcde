// Package p2p sends messages between any two kinds of memory.
//
// Small messages from the host are those of package match. Any other begins with a ticket,
// which the receiver answers. A neighbour copies device memory that is lent to it, so that
// the bytes never visit the host; otherwise they follow in pieces of bounded size.
//
// A Transfer belongs to one goroutine at a time, and its buffer to the Transfer until that
// is done or cancelled. An Office is safe for concurrent use.
package p2p

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Host is what an office needs to know of the ranks around it.
type Host interface {
	offload.Importers
	// Exporting is called before device memory is lent.
	Exporting()
	// Loans returns the loans that a rank makes, or nil if it is another and no neighbour.
	Loans(rank int) *shmem.Loans
	// Alive reports whether a neighbour has neither closed nor died.
	Alive(rank int) bool
}

// Office is what all the transfers of one rank have in common.
type Office struct {
	Waits    backoff.Counter // how long the rank's calls have waited
	Endpoint *match.Endpoint
	Imports  offload.Imports // neighbours' device memory

	self       int
	host       Host
	lastNumber atomic.Uint64

	lending sync.Mutex
	lent    [len(shmem.Loans{})]offload.View // by slot; empty where that is free

	steward
}

// NewOffice returns the office of a rank.
func NewOffice(self int, e *match.Endpoint, host Host) *Office {
	return &Office{Endpoint: e, self: self, host: host}
}

// Lends reports whether a peer can copy device memory of this rank by itself.
func (o *Office) Lends(peer int) bool { return o.host.Loans(peer) != nil }

// Invariant: a loan's terms are an offload.Ref, which holds no pointers and fits them.
var _ [len(shmem.Loan{}.Terms) - int(unsafe.Sizeof(offload.Ref{}))]struct{}

func terms(l *shmem.Loan) *offload.Ref { return (*offload.Ref)(unsafe.Pointer(&l.Terms)) }

// lend offers v to a peer under a number, if it can.
func (o *Office) lend(peer int, v offload.View, number uint64) (slot int, ok bool) {
	if !v.OnDevice() || !o.Lends(peer) {
		return 0, false
	}
	var ref offload.Ref
	if peer != o.self {
		o.host.Exporting()
		if ref, ok = offload.Export(v, o.host); !ok {
			return 0, false
		}
	}
	o.lending.Lock()
	defer o.lending.Unlock()
	for slot := range o.lent {
		if o.lent[slot].Size() == 0 {
			l := &o.host.Loans(o.self)[slot]
			o.lent[slot], *terms(l) = v, ref
			l.Offer(number)
			return slot, true
		}
	}
	return 0, false
}

// revoke ends a loan, first waiting for a copy that the peer has begun.
func (o *Office) revoke(peer, slot int, number uint64) {
	var w backoff.Waiter
	for l := &o.host.Loans(o.self)[slot]; !l.Revoke(number); {
		if w.Pause() {
			if peer != o.self && !o.host.Alive(peer) {
				l.Return(number)
			}
			w.Sleep()
		}
	}
	o.lending.Lock()
	defer o.lending.Unlock()
	o.lent[slot] = offload.View{}
}

// borrow copies the start of what a peer has lent to dst, and reports whether it could.
func (o *Office) borrow(peer, slot int, number uint64, dst offload.View) (bool, error) {
	loans, d := o.host.Loans(peer), offload.DeviceFor(dst)
	if loans == nil || d == nil {
		return false, nil
	}
	l := &loans[slot]
	if !l.Take(number) {
		return false, match.ErrWithdrawn
	}
	defer l.Return(number)
	if peer == o.self {
		o.lending.Lock()
		src := o.lent[slot]
		o.lending.Unlock()
		return true, offload.Copy(dst, src.Range(0, dst.Size()))
	}
	if src, err := o.Imports.View(d, peer, terms(l), dst.Size()); err == nil {
		return true, offload.Copy(dst, src)
	}
	return false, nil
}
