package p2p

import (
	"cmp"
	"time"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// task is work on a piece that needs the driver.
type task uint8

const (
	noTask   task = iota
	reserve       // get a stream and its pinned slab
	download      // get a stream, and copy the piece to its pinned slab, or to a device slab that can be lent
	upload        // copy the slab to the piece, and give back the stream
	borrow        // copy a loan to the piece, and give back the stream
	release       // give back the stream
)

// staging is the part of a piece that a task works on. A slab is the scratch memory of its stream.
type staging struct {
	task     task
	begun    bool
	buffer   offload.View // the piece's range of its request's buffer
	peer     int
	lendable bool         // a download is to use a device slab
	own      offload.View // the sender's buffer, if a rank borrows from itself

	stream    *offload.SyncStream
	slab      offload.View
	loan      loan
	borrowed  offload.Loan  // while a borrow copies it
	began     time.Duration // that copy
	refused   bool          // the loan cannot be used
	reachable bool          // the device is not known to be unable to map the memory of the loan's GPU
	err       error
}

// advance does what it can of the task without waiting, and reports whether the task has ended.
func (s *staging) advance(e *Endpoint) bool {
	if !s.begun {
		s.begun, s.refused = true, false
		s.err = s.begin(e)
	}
	if s.err == nil && s.stream != nil {
		var done bool
		if done, s.err = s.stream.Done(); !done && s.err == nil {
			return false
		}
	}
	if s.borrowed.Size() > 0 && s.err == nil {
		if d := s.stream.Device(); d.TookASwitch(backoff.Now()-s.began, 2*s.buffer.Size()) {
			d.CountSwitches(1)
		}
	}
	if s.stream != nil && (s.err != nil || s.task >= upload && !s.refused) {
		s.err, s.stream = cmp.Or(s.err, s.stream.Release()), nil
	}
	s.borrowed.Return()
	return true
}

func (s *staging) begin(e *Endpoint) (err error) {
	if s.task == borrow {
		s.refused = !s.openLoan(e)
		if s.refused {
			return nil
		}
	}
	if s.stream == nil {
		if s.stream, err = offload.DeviceFor(s.buffer, s.borrowed.View).AcquireStream(); err != nil {
			return err
		}
	}
	switch s.task {
	case reserve:
		s.slab, err = s.stream.Scratch(offload.PinnedScratch, s.buffer.Size())
	case download:
		err = s.beginDownload(e)
	case upload:
		err = s.stream.Copy(s.buffer, s.slab)
	case borrow:
		s.began = backoff.Now()
		err = s.stream.Copy(s.buffer, s.borrowed.View)
	}
	return err
}

func (s *staging) beginDownload(e *Endpoint) (err error) {
	if s.lendable {
		// If there is no slab to lend, as on a full device, the loan is empty. The receiver then asks for the bytes.
		s.loan = loan{kind: deviceLoan}
		if slab, err := s.stream.Scratch(offload.DeviceScratch, s.buffer.Size()); err == nil {
			s.slab = slab
			s.loan.ref, _ = e.Exporter.Export(slab)
		}
		if s.loan.ref.ID == 0 {
			return nil
		}
	} else if s.slab, err = s.stream.Scratch(offload.PinnedScratch, s.buffer.Size()); err != nil {
		return err
	}
	return s.stream.Copy(s.slab, s.buffer)
}

// openLoan borrows the device memory of a loan, and reports whether it could.
func (s *staging) openLoan(e *Endpoint) bool {
	leases, size, ref := e.neighbours.Leases(s.peer), s.buffer.Size(), &s.loan.ref
	d := offload.DeviceFor(s.buffer)
	var err error
	switch {
	case leases == nil || d == nil || s.peer == e.rank && s.own.Size() < size:
		return false
	case s.peer == e.rank:
		s.borrowed, err = offload.BorrowOwn(s.own.Range(0, size), &leases[s.loan.lease], s.loan.number)
	case ref.ID == 0:
		s.reachable = s.buffer.OnDevice() && !e.Imports.Unreachable(d, s.peer, ref)
		return false
	default:
		s.borrowed, err = e.Imports.Borrow(d, offload.Offer{Owner: s.peer, Ref: ref, Size: size, Lease: &leases[s.loan.lease], Number: s.loan.number})
	}
	return err == nil
}

// preparation is what a send of device memory does before it takes the endpoint's lock.
type preparation struct {
	ref    *offload.Ref // by which a neighbour can map the buffer, or which only names its GPU
	bounce *message     // a copy of the buffer, if the message is to be eager
	err    error
}

func (c *Context) prepareDeviceSend(r *Request, v offload.View) (p preparation) {
	e := c.endpoint
	switch lends := e.CanLendTo(r.Peer); {
	case lends && r.Peer == e.rank:
		return p
	case lends && e.Imports.Shares(v.Device()):
		ref, _ := e.Exporter.Export(v)
		r.loan = copyLoan(r.loan, &loan{ref: ref})
		p.ref = &r.loan.ref
		return p
	}
	e.lock()
	e.findCredit(r.Peer, r.Tag, v.Size())
	if v.Size() <= maxEager && e.mayBeEager(e.peer(r.Peer), r.Tag, v.Size()) {
		p.bounce = e.free.get(v.Size())
	}
	e.mu.Unlock()
	if p.bounce == nil || !r.Held && v.Hold() != nil {
		return preparation{}
	}
	if !r.Held {
		defer v.Drop()
	}
	if err := offload.Copy(offload.BytesView(p.bounce.bytes), v); err != nil {
		p.err = &DeviceError{err}
	}
	return p
}
