package agreement

import "encoding/binary"

// Kind is the kind of a request or of its reply.
type Kind uint8

const (
	// Query asks how far a member has got. It changes nothing.
	Query Kind = iota + 1
	// Survey asks a member what it has accepted, and to refuse lower ballots from now on.
	Survey
	// Propose asks a member to accept a decision.
	Propose

	// Idle replies that the member has not called Shrink.
	Idle
	// Running replies that the member is in Shrink.
	Running
	// Cancelled replies that the member has called Shrink, and that the call has ended without a result.
	Cancelled
	// Promised replies to Survey with the decision that the member has accepted, if any.
	Promised
	// Accepted replies to Propose that the member holds the decision.
	Accepted
	// Refused replies to Survey or Propose with the highest ballot that the member knows of.
	Refused
	// Decided replies with the decision that the member's Shrink has returned.
	Decided
	// Gone replies that the member has closed the communicator. It also stands in for the reply of
	// a member that has died.
	Gone
	// Late stands in for the reply to a Query that has not come soon. The member may turn out to be gone.
	Late
)

// Message is a request or a reply.
type Message struct {
	Kind     Kind
	Ballot   uint64   // of Survey, Propose and Refused
	Decision Decision // of Propose, Promised and Decided
}

// Decision describes the new communicator. The zero value stands for none.
type Decision struct {
	Context uint64 // never 0
	BoardAt int64
	Members Set
}

func (d Decision) exists() bool { return d.Context != 0 }

// An encoded message is the kind (1 byte), the ballot (8), the context (8), the board (8), and a bit for each
// old member.
const headerSize = 25

// Encode returns the bytes of m.
func (m Message) Encode() []byte {
	b := binary.LittleEndian.AppendUint64([]byte{byte(m.Kind)}, m.Ballot)
	b = binary.LittleEndian.AppendUint64(b, m.Decision.Context)
	b = binary.LittleEndian.AppendUint64(b, uint64(m.Decision.BoardAt))
	return append(b, m.Decision.Members...)
}

// Decode undoes Encode. It returns the zero Message if b is too short.
func Decode(b []byte) Message {
	if len(b) < headerSize {
		return Message{}
	}
	word := binary.LittleEndian.Uint64
	return Message{Kind(b[0]), word(b[1:]), Decision{word(b[9:]), int64(word(b[17:])), Set(b[headerSize:])}}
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
