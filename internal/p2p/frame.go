package p2p

import (
	"encoding/binary"
	"errors"
)

// A link carries frames. Each has a header, and eager and data frames also have a body.
type frameKind uint8

const (
	// eager is a whole message. It spends the sender's credit.
	eager frameKind = iota + 1
	// lentEager is an eager message whose bytes are on loan. Its receiver copies them at once, and
	// answers as it would an rts.
	lentEager
	// rts (request to send) announces a message, and may lend its bytes or carry them.
	rts
	// cts (clear to send) asks for one piece of an announced message, and says how many bytes are wanted
	// in all. If that is none, the message has arrived.
	cts
	// data is the next part of a piece that has been asked for.
	data
	// lentPiece lends a piece that has been staged in device memory.
	lentPiece
	// returnPiece ends that loan. Its size is 0 if the piece could not be copied.
	returnPiece
	// retract asks that an announced message be forgotten. If it has been matched, there is no answer.
	retract
	// retracted answers that it has been forgotten.
	retracted
	// creditReturn carries only credit. Every other frame may carry credit too.
	creditReturn
	// contextClosed says that its sender will neither send nor receive in a context.
	contextClosed
	// contextLost says that messages of a context may have been lost with an earlier link.
	contextLost
	// fin is the last frame of a rank that closes.
	fin
)

// A header is, in little endian: a constant marker (1 byte), kind (1), its own size (1), flags (1),
// credit (4), context (8), tag (8) and size (8). A long header continues with id (8) and the metadata, and a
// loan header then with a loan. The short one leaves space for a small body in the same cache line.
const (
	marker      = 1
	flagsAt     = 3
	shortHeader = 32
	longHeader  = shortHeader + 8 + MetadataSize
	loanHeader  = longHeader + loanSize

	// maxData bounds a data frame, so that other messages are not held up for long. On a socket each frame ends in a
	// short segment, which costs nearly as much as a full one.
	maxData = 1 << 20
	// eagerOverhead is the credit that a message costs beyond its bytes.
	eagerOverhead = 256
	// maxSize bounds every size and offset in a header.
	maxSize = 1 << 56
)

// MetadataSize is the length of the metadata that a message may carry.
const MetadataSize = 32

var errProtocol = errors.New("malformed frame")

type flags uint8

const (
	fromDevice flags = 1 << iota // in an rts: the sender's buffer is device memory
	mayLend                      // in a cts: the piece may come as a loan of device memory
	carries                      // in an rts: a copy of the message follows the header
)

// envelope is what a message says about itself.
type envelope struct {
	context  uint64
	tag      int64
	size     int
	id       uint64 // of the rendezvous; never 0, and never used twice by a sender
	flags    flags
	metadata [MetadataSize]byte
}

type header struct {
	kind   frameKind
	credit uint32 // returned to the frame's receiver
	envelope
	loan    *loan  // nil unless the frame lends something
	carried []byte // nil unless it is an rts that carries its message
}

var order = binary.LittleEndian

// The frames that follow an rts hold the offset of their piece in place of the tag. A cts holds the
// number of bytes that are wanted in all in place of the context.

func (h *header) offset() int { return int(h.tag) }
func (h *header) wanted() int { return int(h.context) }

func (h *header) encode(b *[loanHeader]byte) []byte {
	size := shortHeader
	if h.id != 0 || h.metadata != [MetadataSize]byte{} {
		size = longHeader
		order.PutUint64(b[shortHeader:], h.id)
		*(*[MetadataSize]byte)(b[shortHeader+8:]) = h.metadata
	}
	if h.loan != nil {
		size = loanHeader
		h.loan.encode((*[loanSize]byte)(b[longHeader:]))
	}
	putShortHeader(b[:], h.kind, size, h.credit, h.context, h.tag, h.size)
	b[flagsAt] = byte(h.flags)
	return b[:size]
}

func putShortHeader(b []byte, kind frameKind, headerSize int, credit uint32, context uint64, tag int64, size int) {
	order.PutUint64(b[24:], uint64(size))
	order.PutUint64(b[16:], uint64(tag))
	order.PutUint64(b[8:], context)
	order.PutUint64(b[0:], marker|uint64(kind)<<8|uint64(headerSize)<<16|uint64(credit)<<32)
}

// decode reads the header that b starts with, and any loan in it to l. It returns the size of the header
// and of what that carries, or 0 if b holds only a part of them.
func (h *header) decode(b []byte, l *loan) (int, error) {
	if len(b) < shortHeader {
		return 0, nil
	}
	size := int(b[2])
	switch {
	case b[0] != marker || size != shortHeader && size != longHeader && size != loanHeader || order.Uint64(b[24:]) > maxSize:
		return 0, errProtocol
	case len(b) < size:
		return 0, nil
	}
	*h = header{kind: frameKind(b[1]), credit: order.Uint32(b[4:])}
	h.flags = flags(b[flagsAt])
	h.context, h.tag, h.size = order.Uint64(b[8:]), int64(order.Uint64(b[16:])), int(order.Uint64(b[24:]))
	if size >= longHeader {
		h.id, h.metadata = order.Uint64(b[shortHeader:]), [MetadataSize]byte(b[shortHeader+8:])
	}
	if size == loanHeader {
		l.decode((*[loanSize]byte)(b[longHeader:]))
		h.loan = l
	}
	switch {
	case h.flags&carries == 0:
		return size, nil
	case h.kind != rts || h.size > maxCarried:
		return 0, errProtocol
	case len(b) < size+h.size:
		return 0, nil
	}
	h.carried = b[size:][:h.size]
	return size + h.size, nil
}

// shortEagerHeader reports whether b starts with the short header of exactly this eager message,
// and returns the credit that the header carries.
func shortEagerHeader(b []byte, context uint64, tag int64, size int) (credit uint32, ok bool) {
	first := order.Uint64(b)
	ok = uint32(first) == marker|uint32(eager)<<8|shortHeader<<16 &&
		order.Uint64(b[8:]) == context && int64(order.Uint64(b[16:])) == tag && order.Uint64(b[24:]) == uint64(size)
	return uint32(first >> 32), ok
}
