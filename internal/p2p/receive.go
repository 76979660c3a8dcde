package p2p

import (
	"slices"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// spare returns host memory for a plain message of a device's buffer. It is not pinned, since
// many transfers may wait for long.
func (t *Transfer) spare(size int) offload.View {
	l := t.needLong()
	l.spare = slices.Grow(l.spare[:0], size)
	return offload.BytesView(l.spare[:size])
}

// Recv starts receiving the start of a message into v.
func (t *Transfer) Recv(o *Office, v offload.View) {
	landing := v
	if v.OnDevice() {
		landing = t.spare(min(v.Size(), MaxPlain))
	}
	t.RecvVia(o, v, landing)
	t.deliver = v.OnDevice()
}

// Probe starts waiting for a message that Recv could take.
func (t *Transfer) Probe(o *Office) {
	t.begin(o, offload.View{}, false)
	t.deliver = false
	o.Endpoint.Probe(&t.Request)
}

// RecvVia is Recv for a caller that has host memory as long as v, which may be v itself. A
// plain message arrives there and stays there, and one with a Ticket arrives in v.
func (t *Transfer) RecvVia(o *Office, v, landing offload.View) {
	t.begin(o, v, false)
	t.landing, t.deliver = landing, false
	o.Endpoint.Recv(&t.Request, landing.Bytes())
}

func (t *Transfer) landed() {
	if t.deliver {
		n := min(t.Size, t.view.Size())
		if n > t.landing.Size() {
			t.Err = errAnswer
		} else {
			t.Failure = offload.Copy(t.view.Range(0, n), t.landing.Range(0, n))
		}
	}
	t.end()
}

// answer copies what is lent, and tells the sender how much is still wanted.
func (t *Transfer) answer() {
	l, theirs := t.needLong(), ticket(t.Ticket)
	t.view = t.view.Range(0, min(t.Size, t.view.Size()))
	wanted := t.view.Size()
	if theirs&onLoan != 0 && wanted > 0 {
		copied, err := t.office.borrow(t.Peer, theirs.slot(), theirs.number(), t.view)
		if copied {
			wanted, t.Failure = 0, err
		} else {
			t.Err = err
		}
		if err != nil {
			t.end()
			return
		}
	}
	l.ticket, t.phase = theirs, answering
	l.answer.Peer, l.answer.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: theirs.answerTag()}
	if order.PutUint64(l.answer.Note[:], uint64(wanted)); t.view.OnDevice() {
		l.answer.Note[8] = byte(onDevice)
	}
	t.office.Endpoint.Send(&l.answer, nil)
}

func (t *Transfer) receivePiece(part offload.View) (err error) {
	landing, p := part, &t.long.piece
	if part.OnDevice() {
		if landing, err = t.room(offload.PinnedScratch, part.Size()); err != nil {
			return err
		}
	}
	p.RecvVia(t.office, part, landing)
	p.deliver = part.OnDevice()
	return nil
}
