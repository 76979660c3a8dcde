package executor

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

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

// lends reports whether a send is of device memory to a neighbour, whose device can copy it.
func (l *lane) lends(t schedule.Transfer) bool {
	if len(t.Refs) != 1 || l.call.Kernel != nil && l.side == offload.HostSide {
		return false
	}
	return l.block(t.Refs[0]).latest().OnDevice() && l.endpoint.CanLendTo(l.group.Members[t.Peer])
}

func (l *lane) size(refs []schedule.Ref) (bytes int) {
	for _, ref := range refs {
		bytes += l.block(ref).host.Size()
	}
	return bytes
}

// packBuffer returns an empty slice with the capacity for all the messages that have several blocks.
func (l *lane) packBuffer(buffer *[]byte, transfers []schedule.Transfer) []byte {
	bytes := 0
	for _, t := range transfers {
		if len(t.Refs) > 1 {
			bytes += l.size(t.Refs)
		}
	}
	if bytes > cap(*buffer) {
		*buffer = slices.Grow(*buffer, bytes)
	}
	return *buffer
}

func (l *lane) post() {
	l.state = transferring
	sends := l.schedule.Rounds[l.round].Sends
	packed := l.packBuffer(&l.outgoing, sends)
	for _, step := range sends {
		t := l.newTransfer(step, true)
		if t == nil {
			continue
		}
		var v offload.View
		switch {
		case l.stream != nil && l.lends(step):
			v = l.block(step.Refs[0]).device
		case len(step.Refs) == 1:
			v = l.block(step.Refs[0]).host
		default:
			for _, ref := range step.Refs {
				packed = append(packed, l.block(ref).host.Bytes()...)
			}
			v, packed = offload.BytesView(packed), packed[len(packed):]
		}
		*(*call.Signature)(t.Metadata[:]) = l.call.Signature
		binary.LittleEndian.PutUint64(t.Metadata[call.SignatureSize:], uint64(l.wholeLength(step.Refs)))
		l.messages.Send(&t.Request, v)
	}
	if !l.receiving {
		l.postReceives()
	}
}

func (l *lane) wholeLength(refs []schedule.Ref) int {
	if len(refs) == 0 {
		return 0
	}
	r := refs[0]
	if r.Area == schedule.Temp {
		r = l.schedule.Temps[r.Index].Like
	}
	return l.extents[r.Area][r.Index].count
}

func (l *lane) postReceives() {
	l.receiving = true
	recvs := l.schedule.Rounds[l.round].Recvs
	packed := l.packBuffer(&l.incoming, recvs)
	for _, step := range recvs {
		t := l.newTransfer(step, false)
		switch {
		case t == nil:
		case len(step.Refs) == 1:
			b := l.block(step.Refs[0])
			t.into = b.host
			l.messages.RecvVia(&t.Request, b.forDevice(), b.host.Bytes())
		default:
			size := l.size(step.Refs)
			t.into, packed = offload.BytesView(packed[:size]), packed[size:size]
			l.messages.Recv(&t.Request, t.into)
		}
	}
}

// newTransfer returns nil for blocks that end before this slab. The first slab's messages
// go even when empty, since they carry the signature.
func (l *lane) newTransfer(step schedule.Transfer, sends bool) *transfer {
	if l.slab > 0 && l.size(step.Refs) == 0 {
		return nil
	}
	n := len(l.transfers)
	if n == cap(l.transfers) || l.transfers[:n+1][n] == nil {
		l.transfers = append(l.transfers, new(transfer))
	}
	l.transfers = l.transfers[:n+1]
	t, g := l.transfers[n], l.group
	t.member, t.refs, t.sends, t.complete = step.Peer, step.Refs, sends, false
	t.Waiter, t.Held, t.NoDriver = &l.waiter, true, l.call.Relay != nil
	t.Peer, t.Tag = g.Members[step.Peer], match.CollectiveTag(l.call.Seq, l.slab)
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

var errLength = errors.New("a message of the collective has the wrong length")

func (l *lane) received(t *transfer) error {
	g, theirs := l.group, (*call.Signature)(t.Metadata[:])
	switch sent, expected := int(binary.LittleEndian.Uint64(t.Metadata[call.SignatureSize:])), l.wholeLength(t.refs); {
	case *theirs != l.call.Signature:
		return l.call.Mismatch(g.Rank, t.member, theirs)
	case sent != expected:
		return call.WrongLength(g.Rank, expected, t.member, sent)
	case t.Size != t.into.Size():
		return errLength
	case len(t.refs) == 1 && t.InView:
		l.block(t.refs[0]).writtenByDevice()
	case len(t.refs) > 1:
		rest := t.into.Bytes()
		for _, ref := range t.refs {
			rest = rest[copy(l.block(ref).host.Bytes(), rest):]
		}
	}
	return nil
}
