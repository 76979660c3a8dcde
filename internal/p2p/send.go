package p2p

import (
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// Send starts sending v to a Recv.
func (t *Transfer) Send(o *Office, v offload.View) {
	if v.Size() > MaxPlain {
		t.announce(o, v)
		return
	}
	if v.Size() == 0 || !v.OnDevice() || o.Lends(t.Peer) {
		t.SendWhole(o, v)
		return
	}
	t.begin(o, v, true)
	room := t.spare(v.Size())
	if t.Failure, t.Err = offload.Copy(room, v), nil; t.Failure != nil {
		t.end()
		return
	}
	o.Endpoint.Send(&t.Request, room.Bytes())
}

// SendWhole is Send to a RecvVia, which has room on the host for all of v.
func (t *Transfer) SendWhole(o *Office, v offload.View) {
	if v.Size() > 0 && v.OnDevice() {
		t.announce(o, v)
		return
	}
	t.begin(o, v, true)
	o.Endpoint.Send(&t.Request, v.Bytes())
}

func (t *Transfer) announce(o *Office, v offload.View) {
	t.begin(o, v, true)
	l, number := t.needLong(), o.lastNumber.Add(1)
	if l.ticket = ticket(number << numberShift); v.OnDevice() {
		l.ticket |= onDevice
	}
	var slot int
	if slot, l.lending = o.lend(t.Peer, v, number); l.lending {
		l.ticket |= onLoan | ticket(slot<<slotShift)
	}
	o.Endpoint.Announce(&t.Request, v.Size(), uint64(l.ticket))
	l.answer.Peer, l.answer.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: l.ticket.answerTag()}
	o.Endpoint.Recv(&l.answer, nil)
}

// stage returns a copy of a part of the buffer in a room.
func (t *Transfer) stage(r offload.ScratchKind, part offload.View) (offload.View, error) {
	room, err := t.room(r, part.Size())
	if err == nil {
		err = t.long.stream.Copy(room, part)
	}
	if err == nil {
		err = t.long.stream.Wait()
	}
	return room, err
}

// sendPiece takes device memory that cannot be lent through some that can, or else through
// the host.
func (t *Transfer) sendPiece(part offload.View) (err error) {
	if part.OnDevice() {
		r := offload.PinnedScratch
		if t.long.toDevice && t.Tag >= 0 { // a piece's own pieces, whose tag is negative, would go round in circles
			r = offload.DeviceScratch
		}
		if part, err = t.stage(r, part); err != nil {
			return err
		}
	}
	t.long.piece.SendWhole(t.office, part)
	return nil
}
