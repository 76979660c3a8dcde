package p2p

import (
	"encoding/binary"
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// MaxPlain is the longest message that Send sends without a ticket.
	MaxPlain = 256 << 10
	// pieceSize bounds the memory through which either side stages a message.
	pieceSize = 1 << 20
)

// A ticket is the sender's number for the message, the slot of its loan, and these bits.
type ticket uint64

const (
	onLoan      ticket = 1 << iota
	onDevice           // also in an answer
	slotShift   = 2
	numberShift = 16
)

func (t ticket) number() uint64 { return uint64(t >> numberShift) }
func (t ticket) slot() int      { return int(t>>slotShift) % len(shmem.Loans{}) }

// The answer to a ticket and its pieces have tags of their own, which start with two ones.
func (t ticket) answerTag() int64 { return int64(3<<62 | t.number()<<1) }
func (t ticket) pieceTag() int64  { return t.answerTag() | 1 }

type phase uint8

const (
	ended     phase = iota
	opening         // the message itself or its ticket is under way
	answering       // the answer to the ticket is
	following       // the pieces are
)

// Transfer is one send or receive. Its caller sets Peer and Envelope of the request, may
// read the request and Failure once Advance has reported the end, and may then use it again.
type Transfer struct {
	match.Request
	// Failure is the device's error, whereas the request's Err is the link's.
	Failure error

	office  *Office
	phase   phase
	sending bool
	view    offload.View // the caller's buffer, cut to the message's length once that is known
	landing offload.View // where a receive's plain message arrives
	deliver bool         // it must then be copied to view
	long    *long
}

// long is the state of a transfer with a ticket, or one that is staged.
type long struct {
	ticket   ticket
	lending  bool
	answer   match.Request
	piece    Transfer
	at, step int  // of the next piece, and how long pieces are
	toDevice bool // the receiver would like pieces lent to it

	stream *offload.SyncStream
	spare  []byte
}

func (t *Transfer) begin(o *Office, v offload.View, sending bool) {
	t.office, t.phase, t.sending, t.view, t.Failure = o, opening, sending, v, nil
}

func (t *Transfer) needLong() *long {
	if t.long == nil {
		t.long = new(long)
	}
	return t.long
}

// Advance does all that needs no waiting for the peer, and reports whether t has ended.
func (t *Transfer) Advance() bool {
	for {
		switch t.phase {
		case ended:
			return true
		case opening:
			if !t.Done() {
				return false
			}
			t.opened()
		case answering:
			if !t.long.answer.Done() {
				return false
			}
			t.answered()
		default:
			if !t.long.piece.Advance() {
				return false
			}
			t.followed()
		}
	}
}

func (t *Transfer) opened() {
	switch {
	case t.Err != nil || t.Ticket == 0 && t.sending:
		t.end()
	case t.sending:
		t.phase = answering
	case t.Ticket == 0:
		t.landed()
	default:
		t.answer()
	}
}

// An answer's note holds how many bytes are to follow in pieces, and the onDevice bit.
var order = binary.LittleEndian

var errAnswer = errors.New("malformed answer to a message")

func (t *Transfer) answered() {
	l := t.long
	wanted, bits := order.Uint64(l.answer.Note[:]), ticket(l.answer.Note[8])
	t.endLoan()
	switch {
	case !t.sending && wanted == 0:
		t.end() // the message is here, whether or not its sender hears so
	case l.answer.Err != nil:
		t.Err = l.answer.Err
		t.end()
	case wanted > uint64(t.view.Size()):
		t.Err = errAnswer
		t.end()
	default:
		t.view, l.at, l.step = t.view.Range(0, int(wanted)), 0, int(wanted)
		if (l.ticket|bits)&onDevice != 0 {
			l.step = pieceSize
		}
		// A loan that was refused would be refused again.
		l.toDevice = bits&onDevice != 0 && l.ticket&onLoan == 0 && t.office.Lends(t.Peer)
		t.nextPiece()
	}
}

func (t *Transfer) nextPiece() {
	l := t.long
	if l.at == t.view.Size() {
		t.end()
		return
	}
	part := t.view.Range(l.at, min(l.step, t.view.Size()-l.at))
	l.piece.Peer, l.piece.Envelope = t.Peer, match.Envelope{Context: t.Context, Tag: l.ticket.pieceTag()}
	l.at, t.phase = l.at+part.Size(), following
	if t.sending {
		t.Failure = t.sendPiece(part)
	} else {
		t.Failure = t.receivePiece(part)
	}
	if t.Failure != nil {
		t.end()
	}
}

func (t *Transfer) followed() {
	p := &t.long.piece
	if t.Err, t.Failure = p.Err, p.Failure; t.Err != nil || t.Failure != nil {
		t.end()
		return
	}
	t.nextPiece()
}

// room returns memory of the buffer's device to stage through, until t ends.
func (t *Transfer) room(r offload.ScratchKind, size int) (v offload.View, err error) {
	l := t.needLong()
	if l.stream == nil {
		if l.stream, err = t.view.Device().AcquireStream(); err != nil {
			return v, err
		}
	}
	return l.stream.Scratch(r, size)
}

func (t *Transfer) endLoan() {
	if l := t.long; l.lending {
		l.lending = false
		t.office.revoke(t.Peer, l.ticket.slot(), l.ticket.number())
	}
}

// end lets go of everything. The request is done.
func (t *Transfer) end() {
	t.phase, t.view, t.landing = ended, offload.View{}, offload.View{}
	l := t.long
	if l == nil {
		return
	}
	if l.ticket != 0 {
		t.office.Endpoint.Cancel(&l.answer)
		l.piece.Cancel()
		t.endLoan()
		l.ticket = 0
	}
	if l.stream != nil {
		t.Failure, l.stream = errors.Join(t.Failure, l.stream.Release()), nil
	}
}

// Cancel ends t, unless it has ended. Nobody touches its buffer afterwards.
func (t *Transfer) Cancel() {
	if t.phase == ended {
		return
	}
	t.office.Endpoint.Cancel(&t.Request)
	if t.phase == opening && t.Ticket == 0 {
		t.opened() // it may have been in time
		return
	}
	t.Err = match.ErrCancelled
	t.end()
}
