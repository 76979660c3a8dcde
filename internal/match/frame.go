package match

import "encoding/binary"

// A link carries frames: a head of headSize bytes, and for two kinds a body.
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
)

const (
	headSize = 56
	// maxData bounds a data frame, so that other messages get their turn.
	maxData = 512 << 10
	// eagerOverhead is the credit that a message costs beyond its bytes.
	eagerOverhead = 256
)

type head struct {
	kind   frameKind
	credit uint32 // returned to the frame's receiver
	id     uint32 // of an offer
	size   uint64
	Envelope
}

var order = binary.LittleEndian

func (h *head) encode(b *[headSize]byte) {
	order.PutUint32(b[0:], uint32(h.kind))
	order.PutUint32(b[4:], h.credit)
	order.PutUint32(b[8:], h.id)
	order.PutUint32(b[12:], h.Context)
	order.PutUint64(b[16:], uint64(h.Tag))
	order.PutUint64(b[24:], h.size)
	copy(b[32:], h.Note[:])
}

func (h *head) decode(b *[headSize]byte) {
	h.kind = frameKind(b[0])
	h.credit = order.Uint32(b[4:])
	h.id = order.Uint32(b[8:])
	h.Context = order.Uint32(b[12:])
	h.Tag = int64(order.Uint64(b[16:]))
	h.size = order.Uint64(b[24:])
	copy(h.Note[:], b[32:])
}
