// Package fault says why a communicator broke, in a form that ranks can pass each other.
//
// A Fault does not change once it is made.
package fault

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
)

// The errors that package comm exports.
var (
	ErrPeerLost  = errors.New("peer lost")
	ErrMismatch  = errors.New("collective calls do not match")
	ErrTruncated = errors.New("message is longer than the buffer")
	ErrClosed    = errors.New("communicator is closed")
)

// kinds are the errors that keep their identity from one process to another. Their
// places are part of the protocol.
var kinds = [...]error{nil, ErrPeerLost, ErrMismatch, context.Canceled, context.DeadlineExceeded}

// Fault is a cause of failure.
type Fault struct {
	Rank int // in the communicator: who is lost, differs or gave up
	text string
	err  error
}

func (f *Fault) Error() string { return f.text }
func (f *Fault) Unwrap() error { return f.err }

// Lost is the fault of a rank that is gone.
func Lost(rank int, how string) *Fault {
	return &Fault{rank, fmt.Sprintf("rank %d %s: %v", rank, how, ErrPeerLost), ErrPeerLost}
}

// Mismatch is the fault of a rank whose call differs from another's.
func Mismatch(rank int, difference string) *Fault {
	return &Fault{rank, fmt.Sprintf("%s: %v", difference, ErrMismatch), ErrMismatch}
}

// GaveUp is the fault of a rank that could not go on because of err.
func GaveUp(rank int, err error) *Fault {
	return &Fault{rank, fmt.Sprintf("rank %d gave up: %v", rank, err), err}
}

const (
	// MaxSize bounds an encoded Fault.
	MaxSize  = 1024
	headSize = 5
)

// Encode returns the bytes from which Decode makes the same fault in another process.
func (f *Fault) Encode() []byte {
	b := binary.LittleEndian.AppendUint32([]byte{0}, uint32(f.Rank))
	for kind := 1; kind < len(kinds) && b[0] == 0; kind++ {
		if errors.Is(f.err, kinds[kind]) {
			b[0] = byte(kind)
		}
	}
	return append(b, f.text[:min(len(f.text), MaxSize-headSize)]...)
}

// Decode undoes Encode. Whatever the bytes are, they say that something failed.
func Decode(b []byte) *Fault {
	if len(b) < headSize || len(b) > MaxSize || int(b[0]) >= len(kinds) {
		return &Fault{Rank: -1, text: "another rank failed, and its reason is unreadable"}
	}
	return &Fault{int(int32(binary.LittleEndian.Uint32(b[1:]))), string(b[headSize:]), kinds[b[0]]}
}
