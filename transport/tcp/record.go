package tcp

import (
	"encoding/binary"
	"errors"
	"time"
)

// A link begins as one socket, the primary, which carries the bytes of both directions as they are. A rank may
// move its direction to stripes: further sockets that it dials, and on which only it sends the link's bytes.
// Each stripe has a slot, by which both ranks name it.
//
// The stripe in leadSlot begins with the number of bytes that were written to the primary before the move, in
// startSize bytes. The stream then goes on in records, the first of which is on that stripe. Each record names the
// stripe of the next, so the receiver reads one socket at a time, and what arrives early stays in the kernel.
// A record may lead back to the primary, and that retires all stripes.
//
// The receiver closes a stripe that is retired, and the sender closes it after that. The receiver also writes
// single bytes on stripes, the reports. The first is a 0 on the lead, and says that it has read the primary up to the
// move. Until then the sender may not go back there. Any other tells the sender how much that stripe has held up the
// stream, in 256ths of the time, or is severeReport.
const (
	severeReport = 255

	maxStripes = 32
	// slots leaves room for as many stripes that are retired and not yet closed.
	slots    = 2 * maxStripes
	leadSlot = 0
	noSlot   = 0xff

	startSize  = 8
	headerSize = 10
	maxLength  = 1 << 30
)

var errBadRecord = errors.New("the peer has broken the protocol of stripes")

// header begins a record.
type header struct {
	length int          // of the stream's bytes that follow
	sent   microseconds // when it was written, by the sender's clock
	next   uint8        // the slot of the next record, or noSlot for the primary
	retire uint8        // a slot whose last record was before this one, or noSlot
}

// microseconds is a reading of a clock that wraps around. Only differences have a meaning.
type microseconds int32

func inMicroseconds(d time.Duration) microseconds { return microseconds(d / time.Microsecond) }

func (h header) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(h.length))
	b = binary.BigEndian.AppendUint32(b, uint32(h.sent))
	return append(b, h.next, h.retire)
}

// decodeHeader decodes the header of a record that has arrived in a slot.
func decodeHeader(b []byte, slot uint8) (header, error) {
	h := header{int(binary.BigEndian.Uint32(b)), microseconds(binary.BigEndian.Uint32(b[4:])), b[8], b[9]}
	badNext := h.next != noSlot && h.next >= slots
	badRetire := h.retire != noSlot && (h.retire >= slots || h.retire == slot || h.retire == h.next)
	if h.length > maxLength || badNext || badRetire {
		return header{}, errBadRecord
	}
	return h, nil
}
