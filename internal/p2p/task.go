package p2p

import (
	"cmp"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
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
	lendable bool         // a download may use a device slab; afterwards, whether it has
	own      offload.View // the sender's buffer, if a rank borrows from itself

	stream  *offload.SyncStream
	slab    offload.View
	loan    loan
	lease   *shmem.Lease // that a borrow has acquired
	refused bool         // the loan cannot be used
	err     error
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
	if s.stream != nil && (s.err != nil || s.task >= upload && !s.refused) {
		s.err, s.stream = cmp.Or(s.err, s.stream.Release()), nil
	}
	if s.lease != nil {
		s.lease.Release()
		s.lease = nil
	}
	return true
}

func (s *staging) begin(e *Endpoint) (err error) {
	var from offload.View
	if s.task == borrow {
		if from, s.refused = s.openLoan(e); s.refused {
			return nil
		}
	}
	if s.stream == nil {
		if s.stream, err = offload.DeviceFor(s.buffer, from).AcquireStream(); err != nil {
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
		err = s.stream.Copy(s.buffer, from)
	}
	return err
}

func (s *staging) beginDownload(e *Endpoint) (err error) {
	if s.lendable {
		s.loan.kind = deviceLoan
		s.slab, err = s.stream.Scratch(offload.DeviceScratch, s.buffer.Size())
		s.lendable = err == nil // on a full device, the piece goes through the host
	}
	if s.lendable {
		s.loan.ref, s.lendable = e.Exporter.Export(s.slab)
	}
	if !s.lendable {
		if s.slab, err = s.stream.Scratch(offload.PinnedScratch, s.buffer.Size()); err != nil {
			return err
		}
	}
	return s.stream.Copy(s.slab, s.buffer)
}

// openLoan acquires the lease of a loan of device memory, and returns that memory.
func (s *staging) openLoan(e *Endpoint) (v offload.View, refused bool) {
	leases, size, ref := e.neighbours.Leases(s.peer), s.buffer.Size(), &s.loan.ref
	d := offload.DeviceFor(s.buffer)
	if leases == nil || d == nil || !leases[s.loan.lease].Acquire(s.loan.number) {
		return v, true
	}
	s.lease = &leases[s.loan.lease]
	if s.peer == e.rank && s.own.Size() >= size {
		return s.own.Range(0, size), false
	}
	if s.peer == e.rank || !s.loan.covers(size) {
		return v, true
	}
	v, err := e.Imports.View(d, s.peer, ref, size)
	return v, err != nil
}

// preparation is what a send of device memory does before it takes the endpoint's lock.
type preparation struct {
	ref    *offload.Ref // by which a neighbour can map the buffer
	bounce *message     // a copy of the buffer, if the message is to be eager
	err    error
}

func (c *Context) prepareDeviceSend(r *Request, v offload.View) (p preparation) {
	e := c.endpoint
	if e.CanLendTo(r.Peer) {
		if r.Peer == e.rank {
			return p
		}
		if ref, ok := e.Exporter.Export(v); ok {
			r.loan = copyLoan(r.loan, &loan{ref: ref})
			p.ref = &r.loan.ref
		}
		return p
	}
	e.lock()
	e.findCredit(r.Peer, v.Size())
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
