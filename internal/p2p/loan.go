package p2p

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/list"
)

const (
	// lendFrom is the least message in shared memory that is lent. A shorter one takes less time to copy twice,
	// through memory that stays in the cache, and needs no answer. A synchronous send has an answer anyway.
	lendFrom = 256 << 10
)

type loanKind uint8

const (
	hostLoan   loanKind = iota + 1 // the ID of its ref is the offset of the allocation in the segment
	deviceLoan                     // the ID of its ref is 0 if the buffer has not been exported
)

// loan says where a neighbour finds the bytes of a message, and under which of the sender's leases.
type loan struct {
	kind   loanKind
	lease  uint8
	number uint64
	ref    offload.Ref
}

// An encoded loan is its number (8 bytes), the ref's ID, size and offset (8 each), kind (1), lease (1), and
// the ref's NoPeers (1), GPU and handle.
const (
	gpuAt    = 35
	handleAt = gpuAt + len(driver.UUID{})
	loanSize = handleAt + len(driver.Handle{})
)

func (l *loan) encode(b *[loanSize]byte) {
	for i, word := range [...]uint64{l.number, l.ref.ID, uint64(l.ref.Size), uint64(l.ref.Offset)} {
		order.PutUint64(b[8*i:], word)
	}
	b[32], b[33], b[34] = byte(l.kind), l.lease, 0
	if l.ref.NoPeers {
		b[34] = 1
	}
	*(*driver.UUID)(b[gpuAt:]), *(*driver.Handle)(b[handleAt:]) = l.ref.GPU, l.ref.Handle
}

func (l *loan) decode(b *[loanSize]byte) {
	l.number, l.kind, l.lease = order.Uint64(b[:]), loanKind(b[32]), b[33]
	l.ref = offload.Ref{
		Handle: driver.Handle(b[handleAt:]), ID: order.Uint64(b[8:]), Size: int64(order.Uint64(b[16:])), Offset: int64(order.Uint64(b[24:])),
		GPU: driver.UUID(b[gpuAt:]), NoPeers: b[34] != 0,
	}
}

// covers reports whether size bytes from the loan's offset lie within its allocation.
func (l *loan) covers(size int) bool {
	return l.ref.Offset >= 0 && l.ref.Size >= 0 && l.ref.Offset <= l.ref.Size-int64(size)
}

// copyLoan copies from to the place to, which it allocates if that is nil.
func copyLoan(to, from *loan) *loan {
	if to == nil {
		to = new(loan)
	}
	*to = *from
	return to
}

// lease is the one lease under which a channel lends, while any of its requests does. They all fail
// together, so they need no more.
type lease struct {
	index  uint8
	number uint64
	users  int
}

// loans is the state of lending and borrowing.
type loans struct {
	freeLeases []uint8
	leasesMade int
	lastLease  uint64
	revoking   list.List[channel] // those that have failed while their peer was reading a loan

	borrowers list.List[Request] // receives that are copying a loan of host memory
	mappings  *shmem.Mappings    // nil until the first such loan
}

// CanLendTo reports whether a peer can copy this rank's memory directly.
func (e *Endpoint) CanLendTo(peer int) bool { return e.neighbours.Leases(peer) != nil }

// lend lends the buffer of a send to its receiver, and reports whether it could. ref is not nil if the buffer
// is a device's memory, and the receiver is a neighbour.
func (e *Endpoint) lend(r *Request, ref *offload.Ref) bool {
	l := loan{kind: deviceLoan}
	switch shared, offset := r.view.Shared(); {
	case ref != nil:
		l.ref = *ref
	case r.flags&fromDevice != 0 && r.Peer == e.rank:
	case shared != nil && r.isWorthLending() && e.segment != nil && shared.Segment == e.segment.ID():
		l.kind, l.ref = hostLoan, offload.Ref{ID: uint64(shared.Offset), Size: shared.Size, Offset: int64(offset)}
	default:
		return false
	}
	if !e.useLease(r) {
		return false
	}
	l.lease, l.number = r.channel.lease.index, r.channel.lease.number
	r.loan = copyLoan(r.loan, &l)
	return true
}

// isWorthLending reports whether one copy of a send's shared memory is faster than two. While messages go both ways it is
// not: the link's blocks are refilled as they are read, and the sender's next write of its buffer need not take that back from
// the receiver's cache. That holds until they are too long for the cache.
func (r *Request) isWorthLending() bool {
	if r.Synchronous {
		return r.Size > maxCarried
	}
	return r.Size >= fold.BypassFrom || r.Size >= lendFrom && r.Paired == nil
}

// useLease makes a send a user of its channel's lease, and reports false if there can be none.
func (e *Endpoint) useLease(r *Request) bool {
	ch := r.channel
	l := &ch.lease
	if r.lends || ch.err != nil || !e.CanLendTo(r.Peer) {
		return r.lends
	}
	if l.users == 0 {
		switch last := len(e.freeLeases) - 1; {
		case last >= 0:
			l.index, e.freeLeases = e.freeLeases[last], e.freeLeases[:last]
		case e.leasesMade < len(shmem.Leases{}):
			l.index = uint8(e.leasesMade)
			e.leasesMade++
		default:
			return false
		}
		e.lastLease++
		l.number = e.lastLease
		e.neighbours.Leases(e.rank)[l.index].Open(l.number)
	}
	l.users++
	r.lends = true
	return true
}

// endLoan undoes useLease. No frame that names the lease is still to be acted on, unless it has been revoked.
func (e *Endpoint) endLoan(r *Request) {
	l := &r.channel.lease
	r.lends = false
	l.users--
	if l.users == 0 {
		e.freeLeases = append(e.freeLeases, l.index)
	}
}

// revoke revokes the lease of a channel that has failed, and reports whether the peer is not reading under
// it. Otherwise Progress tries again.
func (e *Endpoint) revoke(ch *channel) (unread bool) {
	unread = ch.lease.users == 0 || e.neighbours.Leases(e.rank)[ch.lease.index].Revoke() ||
		ch.peer.rank != e.rank && !e.neighbours.Alive(ch.peer.rank)
	if unread {
		e.revoking.Remove(&ch.revoking)
	} else if !ch.revoking.Listed() {
		e.revoking.Push(&ch.revoking, ch)
		e.owe()
	}
	return unread
}

// lentToSelf returns the buffer of a send whose receiver is the rank itself.
func (p *peer) lentToSelf(id uint64) offload.View {
	if r := p.sends.Get(match.Numbered(id)); r != nil {
		return r.view
	}
	return offload.View{}
}

// borrowEager copies a lentEager message and answers its sender, and reports whether it could.
func (e *Endpoint) borrowEager(p *peer, h *header, dst []byte) bool {
	if !e.copyHostLoan(p, h.loan, dst, 0, false) {
		return false
	}
	p.push(control{kind: cts, id: h.id})
	return true
}

// borrowStep copies the next part of the oldest loan of host memory. Loans take turns.
func (e *Endpoint) borrowStep() {
	r := e.borrowers.Pop()
	p, part := r.channel.peer, r.host[r.moved:min(r.moved+maxData, r.wanted)]
	switch {
	case r.Consume != nil && r.Size == r.view.Size():
		e.consume(r)
	case !e.copyHostLoan(p, r.loan, part, r.moved, r.wanted >= fold.BypassFrom):
		e.askForBytes(r)
	case r.moved+len(part) == r.wanted:
		e.acknowledge(r, r.id)
	default:
		r.moved += len(part)
		e.borrowers.Push(&r.queued, r)
	}
	e.flush(p)
}

// consume has a receive read its whole loan in place.
func (e *Endpoint) consume(r *Request) {
	r.Consumed = e.readHostLoan(r.channel.peer, r.loan, 0, r.Size, r.Consume)
	if !r.Consumed {
		e.askForBytes(r)
		return
	}
	e.counts.Consumed++
	e.acknowledge(r, r.id)
}

// copyHostLoan fills dst from an offset of a loan, and reports whether it could.
func (e *Endpoint) copyHostLoan(p *peer, l *loan, dst []byte, offset int, bypass bool) bool {
	copied := len(dst) == 0 || e.readHostLoan(p, l, offset, len(dst), func(src []byte) {
		fold.Copy(unsafe.Pointer(&dst[0]), unsafe.Pointer(&src[0]), len(dst), bypass)
	})
	if copied && bypass {
		e.counts.Bypassed += int64(len(dst))
	}
	return copied
}

// readHostLoan calls read with some bytes of a loan, and reports whether they count. The sender does not wait
// for this before it revokes the lease, so they do only if the lease is still valid afterwards.
func (e *Endpoint) readHostLoan(p *peer, l *loan, offset, size int, read func(src []byte)) bool {
	leases := e.neighbours.Leases(p.rank)
	if leases == nil || e.segment == nil || l.kind != hostLoan || !l.covers(offset+size) {
		return false
	}
	valid := func() bool { return leases[l.lease].Valid(l.number) && !e.neighbours.Reclaimed(p.rank) }
	if !valid() {
		return false
	}
	if e.mappings == nil {
		e.mappings = e.segment.NewMappings()
	}
	src, err := e.mappings.Map(shmem.Extent{Offset: int64(l.ref.ID), Size: l.ref.Size})
	if err != nil {
		return false
	}
	read(src[int(l.ref.Offset)+offset:][:size])
	e.mappings.Trim()
	if !valid() {
		return false
	}
	p.bytesBorrowed += int64(size)
	return true
}
