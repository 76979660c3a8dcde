package executor

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// transfer is one message of a round. Its metadata holds the call's signature, and then the
// length that its first block has over all slabs.
type transfer struct {
	p2p.Request
	member   int
	refs     []schedule.Ref
	into     offload.View // of a receive
	sends    bool
	complete bool
}

// nextTransfer extends some transfers by one, which it takes from their capacity if it can.
func nextTransfer(all []*transfer) ([]*transfer, *transfer) {
	n := len(all)
	if n == cap(all) || all[:n+1][n] == nil {
		all = append(all, new(transfer))
	}
	return all[:n+1], all[:n+1][n]
}

// describe fills in the metadata of a send.
func (t *transfer) describe(c *call.Call, length int) {
	*(*call.Signature)(t.Metadata[:]) = c.Signature
	binary.LittleEndian.PutUint64(t.Metadata[call.SignatureSize:], uint64(length))
}

var errLength = errors.New("a message of the collective has the wrong length")

// check returns an error unless a rank has received what its call expects: so many bytes of a block of a length.
func (t *transfer) check(c *call.Call, rank, length, bytes int) error {
	theirs := (*call.Signature)(t.Metadata[:])
	switch sent := int(binary.LittleEndian.Uint64(t.Metadata[call.SignatureSize:])); {
	case *theirs != c.Signature:
		return c.Mismatch(rank, t.member, theirs)
	case sent != length:
		return call.WrongLength(rank, length, t.member, sent)
	case t.Size != bytes:
		return errLength
	}
	return nil
}

// appendAwaited appends the members of the transfers that are not complete.
func appendAwaited(members []int, transfers []*transfer) []int {
	for _, t := range transfers {
		if !t.complete {
			members = append(members, t.member)
		}
	}
	return members
}

// awaitEnd waits until some transfers are done. If one is not, the messages have been failed, and it lasts only while a device
// or a neighbour still accesses its buffer.
func (x *Executor) awaitEnd(transfers []*transfer) {
	for _, t := range transfers {
		for ctx := context.Background(); !t.Done(); {
			_ = x.endpoint.Poll(ctx, &x.waiter) || x.endpoint.Park(ctx, &x.waiter, 0)
		}
	}
}

// lends reports whether a send is of device memory to a neighbour, whose device can copy it.
func (l *lane) lends(t schedule.Transfer) bool {
	if len(t.Refs) != 1 || l.onBoard || l.call.Kernel != nil && l.side == offload.HostSide {
		return false
	}
	v := l.block(t.Refs[0]).latest()
	return v.OnDevice() && !v.IsList() && l.endpoint.Imports.Shares(v.Device()) &&
		l.endpoint.CanLendTo(l.group.Members[l.schedule.Carrier(t.Peer, l.slab)])
}

func (l *lane) size(refs []schedule.Ref) (bytes int) {
	for _, ref := range refs {
		bytes += l.block(ref).host.Size()
	}
	return bytes
}

// messagesOf yields the blocks of each message of a transfer.
func (x *Executor) messagesOf(t schedule.Transfer) iter.Seq[[]schedule.Ref] {
	return func(yield func([]schedule.Ref) bool) {
		if len(t.Refs) < 2 || x.perSlab*x.width < schedule.UnpackedFrom {
			yield(t.Refs)
			return
		}
		for i := range t.Refs {
			if !yield(t.Refs[i : i+1]) {
				return
			}
		}
	}
}

// packs reports whether a message is sent from a copy of its blocks, or received into one. None is sent from a neighbour's
// memory.
func (x *Executor) packs(refs []schedule.Ref) bool {
	if len(refs) != 1 {
		return true
	}
	if !x.onBoard || refs[0].Area != schedule.In || x.stage.Device() != nil {
		return false
	}
	local, _ := x.schedule.Locate(refs[0])
	return local != x.local && !x.stages(schedule.In, local)
}

// packSpace returns the most bytes that a round packs of its sends, and of its receives.
func (x *Executor) packSpace() (outgoing, incoming int) {
	packed := func(transfers []schedule.Transfer) (bytes int) {
		for _, t := range transfers {
			for refs := range x.messagesOf(t) {
				if !x.packs(refs) {
					continue
				}
				for _, r := range refs {
					bytes += x.longest(r)
				}
			}
		}
		return bytes
	}
	for i := range x.schedule.Rounds {
		r := &x.schedule.Rounds[i]
		outgoing, incoming = max(outgoing, packed(r.Sends)), max(incoming, packed(r.Recvs))
	}
	return outgoing, incoming
}

func (l *lane) post() error {
	packed := l.outgoing
	for _, step := range l.schedule.Rounds[l.round].Sends {
		for _, ref := range step.Refs {
			l.block(ref).pack()
		}
		for refs := range l.messagesOf(step) {
			var v offload.View
			switch {
			case l.stream != nil && l.lends(step):
				v = l.block(refs[0]).device
			case !l.packs(refs):
				v = l.block(refs[0]).host
			default:
				for _, ref := range refs {
					packed = append(packed, l.block(ref).host.Bytes()...)
				}
				v, packed = offload.BytesView(packed), packed[len(packed):]
			}
			if l.onBoard {
				if err := l.stage.CheckMemory(); err != nil {
					return err
				}
			}
			if t := l.newTransfer(step.Peer, refs, true); t != nil {
				t.describe(&l.call, l.wholeLength(refs))
				l.messages.Send(&t.Request, v)
			}
		}
	}
	if !l.receiving {
		l.postReceives()
	}
	return nil
}

func (l *lane) wholeLength(refs []schedule.Ref) int {
	if len(refs) == 0 {
		return 0
	}
	return l.extentOf(refs[0]).count
}

func (l *lane) postReceives() {
	l.receiving = true
	packed := l.incoming
	for _, step := range l.schedule.Rounds[l.round].Recvs {
		for _, ref := range step.Refs {
			l.block(ref).writePacked()
		}
		for refs := range l.messagesOf(step) {
			t := l.newTransfer(step.Peer, refs, false)
			switch {
			case t == nil:
			case !l.packs(refs):
				b := l.block(refs[0])
				t.into = b.host
				to := b.host
				if b.receivesOnDevice() {
					to = b.device
				}
				l.messages.RecvVia(&t.Request, to, b.host.Bytes())
			default:
				size := l.size(refs)
				t.into, packed = offload.BytesView(packed[:size]), packed[size:size]
				l.messages.Recv(&t.Request, t.into)
			}
		}
	}
}

// newTransfer returns nil for blocks that end before this slab. The first slab's messages
// go even when empty, since they carry the signature.
func (l *lane) newTransfer(host int, refs []schedule.Ref, sends bool) *transfer {
	if l.slab > 0 && l.size(refs) == 0 {
		return nil
	}
	var t *transfer
	l.transfers, t = nextTransfer(l.transfers)
	t.member, t.refs, t.sends, t.complete = l.schedule.Carrier(host, l.slab), refs, sends, false
	t.Waiter, t.Held, t.NoDriver = &l.waiter, true, l.call.Relay != nil
	t.Peer, t.Tag = l.group.Members[t.member], match.CollectiveTag(l.call.Seq, l.slab)
	return t
}

// transferred reports whether the round's messages are complete, and checks each.
func (l *lane) transferred(ctx context.Context) (bool, error) {
	for i := l.completed; i < len(l.transfers); i++ {
		t := l.transfers[i]
		if !t.Done() {
			continue
		}
		switch {
		case t.Err != nil:
			return false, l.comm.MessageFailed(ctx, t.member, t.Err)
		case !t.sends:
			if err := l.received(t); err != nil {
				return false, err
			}
		}
		t.complete, t.into = true, offload.View{}
		l.transfers[i], l.transfers[l.completed] = l.transfers[l.completed], t
		l.completed++
	}
	return l.completed == len(l.transfers), nil
}

func (l *lane) received(t *transfer) error {
	if err := t.check(&l.call, l.group.Rank, l.wholeLength(t.refs), t.into.Size()); err != nil {
		return err
	}
	switch {
	case len(t.refs) == 1 && t.InView && l.block(t.refs[0]).receivesOnDevice():
		l.block(t.refs[0]).writtenByDevice()
	case len(t.refs) > 1:
		rest := t.into.Bytes()
		for _, ref := range t.refs {
			rest = rest[copy(l.block(ref).host.Bytes(), rest):]
		}
	}
	return nil
}
