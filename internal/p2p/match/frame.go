package match

import "encoding/binary"

// A link carries frames: a head, and for two kinds a body.
type frameKind uint8

const (
	// eager is a whole message. It spends the sender's credit.
	eager frameKind = iota + 1
	// offer announces a message, whose bytes wait for an accept.
	offer
	// accept asks for the first size bytes of an offered message.
	accept
	// data is the next size bytes of an accepted message.
	data
	// withdraw says that no more of an offered message will come.
	withdraw
	// refund carries nothing but credit, which any other frame may carry too.
	refund
	// ticket is a message whose bytes go some other way.
	ticket
	// goodbye is the last frame of a rank that closes.
	goodbye
)

// A head is, in little endian: version (1 byte), kind (1), its own size (2), credit (4),
// context (8), tag (8) and size (8). A long one goes on with id (8) and note. The short one
// leaves room for a small body in the same cache line.
const (
	version   = 1
	shortHead = 32
	longHead  = shortHead + 8 + NoteSize

	// maxData bounds a data frame, so that other messages get their turn.
	maxData = 512 << 10
	// eagerOverhead is the credit that a message costs beyond its bytes.
	eagerOverhead = 256
)

type head struct {
	kind   frameKind
	credit uint32 // returned to the frame's receiver
	id     uint64 // of an offer, or the ticket
	size   uint64
	Envelope
}

var order = binary.LittleEndian

func (h *head) encode(b *[longHead]byte) []byte {
	size := shortHead
	if h.id != 0 || h.Note != [NoteSize]byte{} {
		size = longHead
		order.PutUint64(b[shortHead:], h.id)
		*(*[NoteSize]byte)(b[shortHead+8:]) = h.Note
	}
	putShortHead(b[:], h.kind, size, h.credit, h.Context, h.Tag, h.size)
	return b[:size]
}

func putShortHead(b []byte, kind frameKind, headSize int, credit uint32, context uint64, tag int64, size uint64) {
	order.PutUint64(b[24:], size)
	order.PutUint64(b[16:], uint64(tag))
	order.PutUint64(b[8:], context)
	order.PutUint64(b[0:], version|uint64(kind)<<8|uint64(headSize)<<16|uint64(credit)<<32)
}

// decode reads the head that b starts with, and returns its size, or 0 if b ends before it.
func (h *head) decode(b []byte) (int, error) {
	if len(b) < shortHead {
		return 0, nil
	}
	size := int(order.Uint16(b[2:]))
	switch {
	case b[0] != version:
		return 0, errVersion
	case size == shortHead:
		h.id, h.Note = 0, [NoteSize]byte{}
	case size != longHead:
		return 0, errProtocol
	case len(b) < longHead:
		return 0, nil
	default:
		h.id, h.Note = order.Uint64(b[shortHead:]), [NoteSize]byte(b[shortHead+8:])
	}
	h.kind, h.credit = frameKind(b[1]), order.Uint32(b[4:])
	h.Context, h.Tag, h.size = order.Uint64(b[8:]), int64(order.Uint64(b[16:])), order.Uint64(b[24:])
	return size, nil
}
