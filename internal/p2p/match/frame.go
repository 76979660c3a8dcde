package match

import "encoding/binary"

// A link carries frames. Each has a header, and eager and data frames also have a body.
type frameKind uint8

const (
	// eager is a whole message. It spends the sender's credit.
	eager frameKind = iota + 1
	// rts (request to send) announces a message whose bytes wait for a cts.
	rts
	// cts (clear to send) asks for the first size bytes of an announced message.
	cts
	// data is the next size bytes of a message that has been asked for.
	data
	// cancel says that no more of an announced message will come.
	cancel
	// creditReturn carries only credit. Every other frame may carry credit too.
	creditReturn
	// token takes the place of a message whose bytes travel by another protocol.
	token
	// fin is the last frame of a rank that closes.
	fin
)

// A header is, in little endian: a constant marker (1 byte), kind (1), its own size (2), credit (4),
// context (8), tag (8) and size (8). A long header continues with id (8) and the metadata. The
// short one leaves space for a small body in the same cache line.
const (
	marker      = 1
	shortHeader = 32
	longHeader  = shortHeader + 8 + MetadataSize

	// maxData bounds a data frame, so that other messages are not held up for long.
	maxData = 512 << 10
	// eagerOverhead is the credit that a message costs beyond its bytes.
	eagerOverhead = 256
)

type header struct {
	kind   frameKind
	credit uint32 // returned to the frame's receiver
	id     uint64 // of a rendezvous, or the token
	size   uint64
	Envelope
}

var order = binary.LittleEndian

func (h *header) encode(b *[longHeader]byte) []byte {
	size := shortHeader
	if h.id != 0 || h.Metadata != [MetadataSize]byte{} {
		size = longHeader
		order.PutUint64(b[shortHeader:], h.id)
		*(*[MetadataSize]byte)(b[shortHeader+8:]) = h.Metadata
	}
	putShortHeader(b[:], h.kind, size, h.credit, h.Context, h.Tag, h.size)
	return b[:size]
}

func putShortHeader(b []byte, kind frameKind, headerSize int, credit uint32, context uint64, tag int64, size uint64) {
	order.PutUint64(b[24:], size)
	order.PutUint64(b[16:], uint64(tag))
	order.PutUint64(b[8:], context)
	order.PutUint64(b[0:], marker|uint64(kind)<<8|uint64(headerSize)<<16|uint64(credit)<<32)
}

// decode reads the header that b starts with. It returns the header's size, or 0 if b holds only
// a part of it.
func (h *header) decode(b []byte) (int, error) {
	if len(b) < shortHeader {
		return 0, nil
	}
	size := int(order.Uint16(b[2:]))
	switch {
	case b[0] != marker:
		return 0, errProtocol
	case size == shortHeader:
		h.id, h.Metadata = 0, [MetadataSize]byte{}
	case size != longHeader:
		return 0, errProtocol
	case len(b) < longHeader:
		return 0, nil
	default:
		h.id, h.Metadata = order.Uint64(b[shortHeader:]), [MetadataSize]byte(b[shortHeader+8:])
	}
	h.kind, h.credit = frameKind(b[1]), order.Uint32(b[4:])
	h.Context, h.Tag, h.size = order.Uint64(b[8:]), int64(order.Uint64(b[16:])), order.Uint64(b[24:])
	return size, nil
}

// shortEagerHeader reports whether b starts with the short header of exactly this eager message,
// and returns the credit that the header carries.
func shortEagerHeader(b []byte, context uint64, tag int64, size int) (credit uint32, ok bool) {
	first := order.Uint64(b)
	ok = uint32(first) == marker|uint32(eager)<<8|shortHeader<<16 &&
		order.Uint64(b[8:]) == context && int64(order.Uint64(b[16:])) == tag && order.Uint64(b[24:]) == uint64(size)
	return uint32(first >> 32), ok
}
