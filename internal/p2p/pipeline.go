package p2p

import (
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/list"
)

// The staging pipeline moves device memory in pieces, of which a few are under way in each direction. So
// the copy of one piece overlaps the transfer of the others, and staging memory is bounded however many
// messages there are.
const (
	pieceSize = 1 << 20
	// lentPieceSize is for pieces that the sender copies to device memory which it can lend. A GPU copies so
	// much in about the time that it takes to start a copy.
	lentPieceSize = 8 << 20
)

// nextPiece returns the piece of a receive that starts at an offset.
func (e *Endpoint) nextPiece(r *Request, offset int) *piece {
	size := pieceSize
	if r.flags&mayLend != 0 {
		size = lentPieceSize
	}
	return e.newPiece(r, offset, min(r.wanted-offset, size))
}

// pipeline is the state of staging. A piece in an outbound slot has been asked for, so its receiver has
// memory for it and will take it. A piece in a slot for copies needs nothing of any peer. Only inbound
// slots wait for other slots, and so the pipelines of several ranks cannot deadlock.
type pipeline struct {
	slots       [slotKinds]slots
	slotFreed   bool
	sparePieces list.List[piece]
	spare       int

	tasks    atomic.Int32 // pieces whose tasks have been started and have not been ended
	newTasks []*piece

	// A task calls the driver, which may take long, so it runs without the endpoint's lock. The goroutine
	// that holds runner owns running, and the staging of the pieces there.
	runner  sync.Mutex
	running []*piece
}

// DeviceError is the error of a request whose device has failed. That fails its whole context.
type DeviceError struct{ Err error }

func (e *DeviceError) Error() string { return e.Err.Error() }
func (e *DeviceError) Unwrap() error { return e.Err }

func (e *Endpoint) awaitSlot(pc *piece, kind slotKind) {
	e.queueForSlot(pc, kind)
	e.fillSlots(kind)
}

func (e *Endpoint) fillSlots(kind slotKind) {
	for pc := e.takeSlot(kind); pc != nil; pc = e.takeSlot(kind) {
		switch {
		case kind == outbound:
			e.startTask(pc, download)
		case kind == copies && pc.request.bounce != nil:
			e.startTask(pc, upload)
		case kind == copies:
			e.startTask(pc, borrow)
		default:
			e.beginInbound(pc)
		}
	}
}

// beginInbound asks for a piece that has got a slot. The next piece of its message goes to the back of the
// queue, so that messages take turns.
func (e *Endpoint) beginInbound(pc *piece) {
	r := pc.request
	if end := pc.offset + pc.size; end < r.wanted {
		e.queueForSlot(e.nextPiece(r, end), inbound)
	}
	if r.toDevice() && r.flags&mayLend == 0 {
		e.startTask(pc, reserve)
		return
	}
	e.ask(pc)
	e.activate(r.channel.peer)
}

// refillSlots gives the slots that have been freed to the pieces that wait.
func (e *Endpoint) refillSlots() {
	e.slotFreed = false
	e.fillSlots(inbound)
	e.fillSlots(outbound)
	e.fillSlots(copies)
}

// uploadBounce copies an eager message to the device of its receive.
func (e *Endpoint) uploadBounce(r *Request) {
	pc := e.newPiece(r, 0, r.wanted)
	pc.slab = offload.BytesView(r.bounce.bytes[:r.wanted])
	e.awaitSlot(pc, copies)
}

func (e *Endpoint) startTask(pc *piece, t task) {
	r := pc.request
	pc.task, pc.begun, pc.buffer, pc.peer, pc.lendable = t, false, pc.part(), r.channel.peer.rank, pc.flags&mayLend != 0
	if t == borrow && pc.peer == e.rank {
		pc.own = r.channel.peer.lentToSelf(r.id)
	}
	e.newTasks = append(e.newTasks, pc)
	e.tasks.Add(1)
	e.interruptSleep()
}

// runTasks advances the tasks without waiting, unless another goroutine is doing so. It reports whether any
// has ended.
func (e *Endpoint) runTasks() (moved bool) {
	if !e.runner.TryLock() {
		return false
	}
	defer e.runner.Unlock()
	if int(e.tasks.Load()) > len(e.running) {
		e.lock()
		e.running = append(e.running, e.newTasks...)
		clear(e.newTasks)
		e.newTasks = e.newTasks[:0]
		e.mu.Unlock()
	}
	kept := 0
	for _, pc := range e.running {
		if !pc.advance(e) {
			e.running[kept] = pc
			kept++
			continue
		}
		moved = true
		e.lock()
		p := pc.request.channel.peer
		e.tasks.Add(-1)
		e.endTask(pc)
		e.refillSlots()
		e.flush(p)
		e.mu.Unlock()
	}
	clear(e.running[kept:])
	e.running = e.running[:kept]
	return moved
}

// endTask does what follows a task.
func (e *Endpoint) endTask(pc *piece) {
	r, t := pc.request, pc.task
	p := r.channel.peer
	if pc.err != nil {
		r.channel.context.fail(&DeviceError{pc.err})
	}
	failed := r.stage == aborting || pc.err != nil
	pc.task, pc.err = noTask, nil
	switch {
	case failed:
		e.retire(pc, false)
	case t == reserve:
		pc.bytes = pc.slab.Bytes()
		e.ask(pc)
	case t == download && pc.flags&mayLend != 0:
		l := pc.loan // the frame may outlive the piece
		l.lease, l.number = r.channel.lease.index, r.channel.lease.number
		p.push(control{kind: lentPiece, id: r.id, offset: pc.offset, size: pc.size, loan: &l})
	case t == download:
		pc.bytes = pc.slab.Bytes()
		p.pieces.Push(&pc.queued, pc)
	case t == borrow:
		e.endBorrow(pc)
	default:
		e.retire(pc, t == upload || pc.delivered)
	}
}

// endBorrow tells the sender that a loan of device memory has been copied, or else asks for the bytes.
func (e *Endpoint) endBorrow(pc *piece) {
	r, whole := pc.request, pc.slotKind == copies
	p := r.channel.peer
	switch {
	case whole && pc.refused:
		if pc.loan.ref.ID == 0 && pc.reachable {
			r.flags |= mayLend
		}
		e.freePiece(pc)
		e.askForBytes(r)
	case whole:
		e.retire(pc, true)
	case pc.refused:
		p.push(control{kind: returnPiece, id: r.id, offset: pc.offset})
		r.flags &^= mayLend
		e.startTask(pc, reserve)
	default:
		p.push(control{kind: returnPiece, id: r.id, offset: pc.offset, size: pc.size})
		e.retire(pc, true)
	}
}
