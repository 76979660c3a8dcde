package p2p

import (
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// Send starts sending v to a Recv.
func (t *Transfer) Send(m *Messenger, v offload.View) {
	if v.Size() > maxPlain {
		t.sendToken(m, v)
		return
	}
	if v.Size() == 0 || !v.OnDevice() || m.CanLendTo(t.Peer) {
		t.SendUnstaged(m, v)
		return
	}
	t.begin(m, v, true)
	bounce := t.bounceBuffer(v.Size())
	t.DeviceErr, t.Err = offload.Copy(bounce, v), nil
	if t.DeviceErr != nil {
		t.end()
		return
	}
	m.Endpoint.Send(&t.Request, bounce.Bytes())
}

// SendUnstaged starts sending v to a peer that receives with RecvVia. That peer has host memory for the
// whole message, so host data of any length goes as one message.
func (t *Transfer) SendUnstaged(m *Messenger, v offload.View) {
	if v.Size() > 0 && v.OnDevice() {
		t.sendToken(m, v)
		return
	}
	t.begin(m, v, true)
	m.Endpoint.Send(&t.Request, v.Bytes())
}

func (t *Transfer) sendToken(m *Messenger, v offload.View) {
	t.begin(m, v, true)
	l, number := t.needLong(), m.lastNumber.Add(1)
	l.token = token(number << numberShift)
	if v.OnDevice() {
		l.token |= onDevice
	}
	var loan int
	if loan, l.lending = m.lend(t.Peer, v, number); l.lending {
		l.token |= onLoan | token(loan<<loanShift)
	}
	m.Endpoint.SendToken(&t.Request, v.Size(), uint64(l.token))
	l.reply.Peer, l.reply.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: match.ReplyTag(number)}
	m.Endpoint.Recv(&l.reply, nil)
}

// stage returns a copy of a part of the buffer in scratch memory.
func (t *Transfer) stage(kind offload.ScratchKind, part offload.View) (offload.View, error) {
	scratch, err := t.scratch(kind, part.Size())
	if err == nil {
		err = t.long.stream.Copy(scratch, part)
	}
	if err == nil {
		err = t.long.stream.Wait()
	}
	return scratch, err
}

// sendFragment sends the next part of the buffer. Device memory is first copied to device memory
// that can be lent, or else to the host.
func (t *Transfer) sendFragment(part offload.View) (err error) {
	if part.OnDevice() {
		kind := offload.PinnedScratch
		// If a fragment cannot be lent either, its own fragments must not try that again.
		if t.long.lendFragments && match.IsUserTag(t.Tag) {
			kind = offload.DeviceScratch
		}
		if part, err = t.stage(kind, part); err != nil {
			return err
		}
	}
	t.long.fragment.SendUnstaged(t.messenger, part)
	return nil
}
