// Package wire is the codec of control messages: those between a rank and the hub, and those
// between the control planes of two ranks.
//
// A message is a kind byte, a big-endian 32-bit length, and that many bytes. It carries no version,
// since the handshake of package netauth has already compared those.
//
// Encode and Read return new buffers, which belong to the caller. The package keeps no state, so
// calls may run concurrently unless they share a reader.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const headerSize = 5

// ErrMalformed is the cause of every error about a message that breaks the protocol.
var ErrMalformed = errors.New("malformed control message")

// Message is one control message. K lists the kinds of its protocol.
type Message[K ~uint8] struct {
	Kind K
	Body []byte
}

// Encode returns the bytes of the message.
func (m Message[K]) Encode() []byte {
	b := make([]byte, 0, headerSize+len(m.Body))
	b = append(b, byte(m.Kind))
	b = binary.BigEndian.AppendUint32(b, uint32(len(m.Body)))
	return append(b, m.Body...)
}

// Limits gives the least and the greatest length of a kind's body, or false for a kind that
// must not arrive.
type Limits[K ~uint8] func(K) (least, greatest int, ok bool)

// Read reads one message. It checks the kind and the length before it allocates the body.
func Read[K ~uint8](r io.Reader, limits Limits[K]) (Message[K], error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Message[K]{}, err
	}
	kind, length := K(header[0]), int64(binary.BigEndian.Uint32(header[1:]))
	least, greatest, ok := limits(kind)
	if !ok {
		return Message[K]{}, fmt.Errorf("%w: unexpected kind %d", ErrMalformed, header[0])
	}
	if length < int64(least) || length > int64(greatest) {
		return Message[K]{}, fmt.Errorf("%w: kind %d has %d bytes, want %d to %d", ErrMalformed, header[0], length, least, greatest)
	}
	m := Message[K]{kind, make([]byte, length)}
	_, err := io.ReadFull(r, m.Body)
	return m, err
}
