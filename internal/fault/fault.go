// Package fault says why a communicator broke, in a form that ranks can pass each other.
//
// A Fault or an Error does not change once it is made.
package fault

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The errors that package comm exports.
var (
	ErrPeerLost  = errors.New("peer lost")
	ErrMismatch  = errors.New("collective calls do not match")
	ErrTruncated = errors.New("message is longer than the buffer")
	ErrClosed    = errors.New("communicator is closed")
	ErrBroken    = errors.New("communicator is broken")
)

// kinds are the errors that keep their identity from one process to another. Their
// places are part of the protocol.
var kinds = [...]error{nil, ErrPeerLost, ErrMismatch, context.Canceled, context.DeadlineExceeded}

// Fault is what has broken a communicator.
type Fault struct {
	Rank int // in the communicator: who is lost, differs or gave up
	difference
	text string
	err  error
}

// difference is how the call of the fault's rank differs from another's. If the rank is lost,
// there is only other, which is its rank in the job.
type difference struct {
	field, value string
	other        int
	otherValue   string
}

func (f *Fault) Error() string { return f.text }
func (f *Fault) Unwrap() error { return f.err }

// Other returns the rank from whose call that of Rank differs, and whether the fault is such a mismatch.
func (f *Fault) Other() (rank int, ok bool) { return f.other, f.field != "" }

// Is makes every fault match ErrBroken.
func (f *Fault) Is(target error) bool { return target == ErrBroken }

// The ways in which a rank can be gone.
const (
	Closed = "has closed"
	Died   = "has exited without Close"
	Exited = "has exited or closed" // it is not known which
)

// Lost is the fault of a member that is gone. worldRank is its rank in the job.
func Lost(member, worldRank int, how string) *Fault {
	who := fmt.Sprint("rank ", member)
	if worldRank != member {
		who += fmt.Sprintf(" (world rank %d)", worldRank)
	}
	return &Fault{member, difference{other: worldRank}, fmt.Sprintf("%s %s: %v", who, how, ErrPeerLost), ErrPeerLost}
}

// OnStream is the fault of a rank whose stream has failed with err before it came to a call. members has the ranks in
// the job of the call's communicator. If err is about a lost rank, so is the result, in that communicator's numbers.
func OnStream(rank int, members []int, call string, err error) *Fault {
	f, isFault := errors.AsType[*Fault](err)
	if !isFault || !errors.Is(f, ErrPeerLost) {
		return GaveUp(rank, fmt.Errorf("a stream failed before its %s: %w", call, err))
	}
	text := fmt.Sprintf("world rank %d is lost, which made a stream of rank %d fail before its %s: %v", f.other, rank, call, err)
	return &Fault{slices.Index(members, f.other), difference{other: f.other}, text, ErrPeerLost}
}

// The fields of a call in which ranks can differ.
const (
	Collective = "collective"
	Type       = "type"
	Count      = "count"
	Counts     = "counts"
	Operator   = "operator"
	Root       = "root"
)

// Mismatch is the fault of two ranks whose calls differ in a field. Its Rank is the higher
// of the two.
func Mismatch(field string, rank int, value string, other int, otherValue string) *Fault {
	if other > rank {
		rank, value, other, otherValue = other, otherValue, rank, value
	}
	format := "rank %d passed " + field + " %s, rank %d passed %s: %v"
	switch field {
	case Collective:
		format = "rank %d called %s, rank %d called %s: %v"
	case Count:
		format = "rank %d passed %s elements, rank %d passed %s: %v"
	}
	text := fmt.Sprintf(format, rank, value, other, otherValue, ErrMismatch)
	return &Fault{rank, difference{field, value, other, otherValue}, text, ErrMismatch}
}

// MessageMismatch returns the error of a message that is not what its receive expects. It matches ErrMismatch, and
// breaks nothing.
func MessageMismatch(format string, args ...any) error {
	return messageMismatch(fmt.Sprintf(format, args...))
}

type messageMismatch string

func (m messageMismatch) Error() string { return string(m) }
func (m messageMismatch) Unwrap() error { return ErrMismatch }

// GaveUp is the fault of a rank that could not go on because of err.
func GaveUp(rank int, err error) *Fault {
	return &Fault{Rank: rank, text: fmt.Sprintf("rank %d gave up: %v", rank, err), err: err}
}

// Ended is the fault of a job whose ranks are goroutines, and which has been ended because of cause.
func Ended(cause error) *Fault {
	firstLine, _, _ := strings.Cut(cause.Error(), "\n")
	return &Fault{Rank: -1, text: "the job has been ended: " + firstLine, err: context.Canceled}
}

// An encoded Fault is its kind (1 byte), its rank (4), the other rank (4), and then its
// field, both values and its text, with a zero byte between them.
const (
	// MaxSize bounds an encoded Fault.
	MaxSize  = 1024
	headSize = 9
	maxValue = 150
)

// Encode returns the bytes from which Decode makes the same fault in another process.
func (f *Fault) Encode() []byte {
	b := binary.LittleEndian.AppendUint32([]byte{0}, uint32(f.Rank))
	b = binary.LittleEndian.AppendUint32(b, uint32(f.other))
	for kind := 1; kind < len(kinds) && b[0] == 0; kind++ {
		if errors.Is(f.err, kinds[kind]) {
			b[0] = byte(kind)
		}
	}
	for _, s := range [...]string{f.field, f.value, f.otherValue} {
		b = append(append(b, strings.ReplaceAll(s[:min(len(s), maxValue)], "\x00", " ")...), 0)
	}
	return append(b, f.text[:min(len(f.text), MaxSize-len(b))]...)
}

// Decode undoes Encode. Malformed bytes still give a fault, since something has failed.
func Decode(b []byte) *Fault {
	var parts []string
	if len(b) >= headSize && len(b) <= MaxSize && int(b[0]) < len(kinds) {
		parts = strings.SplitN(string(b[headSize:]), "\x00", 4)
	}
	if len(parts) < 4 || parts[3] == "" {
		return &Fault{Rank: -1, text: "another rank failed, and its reason is unreadable"}
	}
	rankAt := func(at int) int { return int(int32(binary.LittleEndian.Uint32(b[at:]))) }
	return &Fault{rankAt(1), difference{parts[0], parts[1], rankAt(5), parts[2]}, parts[3], kinds[b[0]]}
}
