package mux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A frame starts with a kind byte and two big-endian 32-bit fields: the stream's ID, and a number
// whose meaning depends on the kind. Only kindData has a payload.
type kind uint8

const (
	kindHeartbeat kind = iota + 1
	kindOpen           // number: the label
	kindData           // number: how many bytes follow
	kindCredit         // number: how many bytes have been read
	kindClose
)

const (
	headerSize = 9
	maxPayload = 32 << 10
	// window is how much of a stream may be written and not yet read.
	window = 256 << 10
)

var errProtocol = errors.New("malformed frame")

type header struct {
	kind           kind
	stream, number uint32
}

func (h header) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, byte(h.kind)), h.stream)
	return binary.BigEndian.AppendUint32(b, h.number)
}

// readFrame reads one frame. The payload that it returns is part of buf, which has maxPayload
// bytes.
func readFrame(r io.Reader, buf []byte) (header, []byte, error) {
	if _, err := io.ReadFull(r, buf[:headerSize]); err != nil {
		return header{}, nil, err
	}
	h := header{kind(buf[0]), binary.BigEndian.Uint32(buf[1:]), binary.BigEndian.Uint32(buf[5:])}
	switch {
	case h.kind < kindHeartbeat || h.kind > kindClose:
		return h, nil, fmt.Errorf("%w: it starts with %q", errProtocol, buf[:headerSize])
	case h.kind != kindData:
		return h, nil, nil
	case h.number > maxPayload:
		return h, nil, fmt.Errorf("%w: %d bytes, and the limit is %d", errProtocol, h.number, maxPayload)
	}
	_, err := io.ReadFull(r, buf[:h.number])
	return h, buf[:h.number], err
}
