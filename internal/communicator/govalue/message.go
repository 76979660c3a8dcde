package govalue

import "encoding/binary"

// A message is an encoded value, the name of its type, the length of that (2 bytes), and the type's ID (8).
const (
	maxName     = 1000
	trailerSize = 10

	// MaxMessage is the most bytes of a message.
	MaxMessage = MaxSize + maxName + trailerSize
)

// Message returns the message of *v.
func Message[T any](v *T) ([]byte, error) {
	t := TypeOf[T]()
	name := t.Name[:min(len(t.Name), maxName)]
	b, err := Encode(v, len(name)+trailerSize)
	if err != nil {
		return nil, err
	}
	b = binary.LittleEndian.AppendUint16(append(b, name...), uint16(len(name)))
	return binary.LittleEndian.AppendUint64(b, t.ID), nil
}

// Open returns the encoded value of a message, and the name and the ID of its type.
func Open(message []byte) (value, name []byte, id uint64, err error) {
	end := len(message) - trailerSize
	if end < 0 {
		return nil, nil, 0, errMalformed
	}
	start := end - int(binary.LittleEndian.Uint16(message[end:]))
	if start < 0 {
		return nil, nil, 0, errMalformed
	}
	return message[:start], message[start:end], binary.LittleEndian.Uint64(message[end+2:]), nil
}
