package p2p

import (
	"encoding/binary"
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// maxPlain is the longest message that Send sends without a token.
	maxPlain = 256 << 10
	// fragmentSize bounds the memory through which either rank stages a message.
	fragmentSize = 1 << 20
)

// A token holds the sender's number for the message, the index of its loan, and these bits.
type token uint64

const (
	onLoan      token = 1 << iota
	onDevice          // a reply has this bit too
	loanShift   = 2
	numberShift = 16
)

func (t token) number() uint64 { return uint64(t >> numberShift) }
func (t token) loan() int      { return int(t>>loanShift) % len(shmem.Loans{}) }

// phase says which message of a transfer is under way.
type phase uint8

const (
	ended         phase = iota
	firstPhase          // the plain message, or the token
	replyPhase          // the reply to the token
	fragmentPhase       // a fragment
)

// Transfer is one send or receive. Its caller sets Peer and Envelope of the request. Once Advance
// has reported the end, the caller may read the request and DeviceErr, and use the transfer again.
type Transfer struct {
	match.Request
	// DeviceErr is an error of the device, whereas the request's Err is one of the link.
	DeviceErr error

	messenger *Messenger
	phase     phase
	sending   bool
	view      offload.View // the caller's buffer, cut to the message's length once that is known
	hostView  offload.View // where a plain message is received
	upload    bool         // a plain message must then be copied from hostView to view
	long      *longTransfer
}

// longTransfer is the further state of a transfer that has a token, or that is staged.
type longTransfer struct {
	token         token
	lending       bool
	reply         match.Request
	fragment      Transfer
	offset, step  int  // where the next fragment starts, and how long fragments are
	lendFragments bool // the receiver can copy fragments from device memory

	stream *offload.SyncStream
	bounce []byte
}

func (t *Transfer) begin(m *Messenger, v offload.View, sending bool) {
	t.messenger, t.phase, t.sending, t.view, t.DeviceErr = m, firstPhase, sending, v, nil
}

func (t *Transfer) needLong() *longTransfer {
	if t.long == nil {
		t.long = new(longTransfer)
	}
	return t.long
}

// Advance does all that it can without waiting for the peer, and reports whether t has ended.
func (t *Transfer) Advance() bool {
	for {
		switch t.phase {
		case ended:
			return true
		case firstPhase:
			if !t.Done() {
				return false
			}
			t.afterFirst()
		case replyPhase:
			if !t.long.reply.Done() {
				return false
			}
			t.afterReply()
		default:
			if !t.long.fragment.Advance() {
				return false
			}
			t.afterFragment()
		}
	}
}

func (t *Transfer) afterFirst() {
	switch {
	case t.Err != nil || t.Token == 0 && t.sending:
		t.end()
	case t.sending:
		t.phase = replyPhase
	case t.Token == 0:
		t.finishPlain()
	default:
		t.sendReply()
	}
}

// The metadata of a reply holds how many bytes are to follow in fragments (8 bytes), and then the
// onDevice bit.
var order = binary.LittleEndian

var errReply = errors.New("malformed reply to a message")

func (t *Transfer) afterReply() {
	l := t.long
	wanted, bits := order.Uint64(l.reply.Metadata[:]), token(l.reply.Metadata[8])
	t.endLoan()
	switch {
	case !t.sending && wanted == 0:
		t.end() // the message has arrived, whether or not the reply reaches its sender
	case l.reply.Err != nil:
		t.Err = l.reply.Err
		t.end()
	case wanted > uint64(t.view.Size()):
		t.Err = errReply
		t.end()
	default:
		t.view, l.offset, l.step = t.view.Range(0, int(wanted)), 0, int(wanted)
		if (l.token|bits)&onDevice != 0 {
			l.step = fragmentSize
		}
		// A receiver that could not use the message's loan could not use a fragment's either.
		l.lendFragments = bits&onDevice != 0 && l.token&onLoan == 0 && t.messenger.CanLendTo(t.Peer)
		t.nextFragment()
	}
}

func (t *Transfer) nextFragment() {
	l := t.long
	if l.offset == t.view.Size() {
		t.end()
		return
	}
	part := t.view.Range(l.offset, min(l.step, t.view.Size()-l.offset))
	l.fragment.Peer, l.fragment.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: match.FragmentTag(l.token.number())}
	l.offset, t.phase = l.offset+part.Size(), fragmentPhase
	if t.sending {
		t.DeviceErr = t.sendFragment(part)
	} else {
		t.DeviceErr = t.receiveFragment(part)
	}
	if t.DeviceErr != nil {
		t.end()
	}
}

func (t *Transfer) afterFragment() {
	f := &t.long.fragment
	t.Err, t.DeviceErr = f.Err, f.DeviceErr
	if t.Err != nil || t.DeviceErr != nil {
		t.end()
		return
	}
	t.nextFragment()
}

// scratch returns staging memory of the buffer's device, which is t's until t ends.
func (t *Transfer) scratch(kind offload.ScratchKind, size int) (v offload.View, err error) {
	l := t.needLong()
	if l.stream == nil {
		if l.stream, err = t.view.Device().AcquireStream(); err != nil {
			return v, err
		}
	}
	return l.stream.Scratch(kind, size)
}

func (t *Transfer) endLoan() {
	if l := t.long; l.lending {
		l.lending = false
		t.messenger.revoke(t.Peer, l.token.loan(), l.token.number())
	}
}

// end releases all that t holds. Its request is done.
func (t *Transfer) end() {
	t.phase, t.view, t.hostView = ended, offload.View{}, offload.View{}
	l := t.long
	if l == nil {
		return
	}
	if l.token != 0 {
		t.messenger.Endpoint.Cancel(&l.reply)
		l.fragment.Cancel()
		t.endLoan()
		l.token = 0
	}
	if l.stream != nil {
		t.DeviceErr, l.stream = errors.Join(t.DeviceErr, l.stream.Release()), nil
	}
}

// Cancel ends t, unless it has ended. Nobody accesses its buffer afterwards.
func (t *Transfer) Cancel() {
	if t.phase == ended {
		return
	}
	t.messenger.Endpoint.Cancel(&t.Request)
	if t.phase == firstPhase && t.Token == 0 {
		t.afterFirst() // the request may have completed before it could be cancelled
		return
	}
	t.Err = match.ErrCancelled
	t.end()
}
