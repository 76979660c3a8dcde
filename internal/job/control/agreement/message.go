package agreement

import "encoding/binary"

// Kind is the kind of a request or of its reply.
type Kind uint8

const (
	// Query asks how far a member has got. It changes nothing.
	Query Kind = iota + 1
	// Propose asks a member to accept a decision, unless it has accepted one.
	Propose

	// Idle replies that the member has not called Shrink.
	Idle
	// Running replies that the member is in Shrink.
	Running
	// Cancelled replies that the member has called Shrink, and that the call has ended without a result.
	Cancelled
	// Accepted replies to Propose with the first decision that was proposed to the member.
	Accepted
	// Decided replies with the decision that the member's Shrink has returned.
	Decided
	// Gone replies that the member has closed the communicator. It also stands in for the reply of
	// a member that has died.
	Gone
)

// Message is a request or a reply. Only Propose, Accepted and Decided have a Decision.
type Message struct {
	Kind     Kind
	Decision Decision
}

// Decision describes the new communicator. The zero value stands for none.
type Decision struct {
	Context uint64 // never 0
	BoardAt int64
	Members Set
}

func (d Decision) exists() bool { return d.Context != 0 }

// An encoded decision is the context (8 bytes), the board (8), and a bit for each old member.
const decisionHeader = 16

// Encode returns the bytes of d.
func (d Decision) Encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, d.Context)
	b = binary.LittleEndian.AppendUint64(b, uint64(d.BoardAt))
	return append(b, d.Members...)
}

// Decode undoes Encode. It returns the zero Decision if b is too short.
func Decode(b []byte) Decision {
	if len(b) < decisionHeader {
		return Decision{}
	}
	return Decision{binary.LittleEndian.Uint64(b), int64(binary.LittleEndian.Uint64(b[8:])), Set(b[decisionHeader:])}
}

// Set has a bit for each member. It is a string so that it is comparable and cannot change.
type Set string

// SetOf returns the set of some members.
func SetOf(members ...int) Set {
	var b []byte
	for _, member := range members {
		for len(b) <= member/8 {
			b = append(b, 0)
		}
		b[member/8] |= 1 << (member % 8)
	}
	return Set(b)
}

// Has reports whether a member is in the set.
func (s Set) Has(member int) bool { return member/8 < len(s) && s[member/8]>>(member%8)&1 != 0 }
