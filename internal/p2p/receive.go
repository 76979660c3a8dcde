package p2p

import (
	"slices"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// bounceBuffer returns host memory for a plain message to or from a device. It is not pinned,
// since many transfers may wait for a long time.
func (t *Transfer) bounceBuffer(size int) offload.View {
	l := t.needLong()
	l.bounce = slices.Grow(l.bounce[:0], size)
	return offload.BytesView(l.bounce[:size])
}

// Recv starts receiving a message into v. If the message is longer than v, v gets its first bytes.
func (t *Transfer) Recv(m *Messenger, v offload.View) {
	host := v
	if v.OnDevice() {
		host = t.bounceBuffer(min(v.Size(), maxPlain))
	}
	t.RecvVia(m, v, host)
	t.upload = v.OnDevice()
}

// Probe starts waiting for a message that Recv could match.
func (t *Transfer) Probe(m *Messenger) {
	t.begin(m, offload.View{}, false)
	t.upload = false
	m.Endpoint.Probe(&t.Request)
}

// RecvVia starts receiving a message for a caller that has host memory as long as v, which may be
// v itself. A plain message arrives in host and stays there. One that has a Token arrives in v.
func (t *Transfer) RecvVia(m *Messenger, v, host offload.View) {
	t.begin(m, v, false)
	t.hostView, t.upload = host, false
	m.Endpoint.Recv(&t.Request, host.Bytes())
}

// finishPlain ends the receive of a plain message.
func (t *Transfer) finishPlain() {
	if t.upload {
		n := min(t.Size, t.view.Size())
		if n > t.hostView.Size() {
			t.Err = errReply
		} else {
			t.DeviceErr = offload.Copy(t.view.Range(0, n), t.hostView.Range(0, n))
		}
	}
	t.end()
}

// sendReply copies the message if it is on loan, and tells the sender how much is still wanted.
func (t *Transfer) sendReply() {
	l, theirs := t.needLong(), token(t.Token)
	t.view = t.view.Range(0, min(t.Size, t.view.Size()))
	wanted := t.view.Size()
	if theirs&onLoan != 0 && wanted > 0 {
		copied, err := t.messenger.copyLoan(t.Peer, theirs.loan(), theirs.number(), t.view)
		if copied {
			wanted, t.DeviceErr = 0, err
		} else {
			t.Err = err
		}
		if err != nil {
			t.end()
			return
		}
	}
	l.token, t.phase = theirs, replyPhase
	l.reply.Peer, l.reply.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: match.ReplyTag(theirs.number())}
	order.PutUint64(l.reply.Metadata[:], uint64(wanted))
	if t.view.OnDevice() {
		l.reply.Metadata[8] = byte(onDevice)
	}
	t.messenger.Endpoint.Send(&l.reply, nil)
}

func (t *Transfer) receiveFragment(part offload.View) (err error) {
	host, f := part, &t.long.fragment
	if part.OnDevice() {
		if host, err = t.scratch(offload.PinnedScratch, part.Size()); err != nil {
			return err
		}
	}
	f.RecvVia(t.messenger, part, host)
	f.upload = part.OnDevice()
	return nil
}
