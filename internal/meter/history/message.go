package history

import (
	"fmt"

	"github.com/gompirun/gompi/internal/p2p/match"
)

// Verb names a call that is not a collective.
type Verb uint8

// The verbs.
const (
	Send Verb = iota
	Recv
	Probe
	Sendrecv
	StartSend
	StartRecv
	Exchange
	StartExchange
	Transfers // of one Enqueue
	Wait
	Shrink
	Verbs
)

func (v Verb) String() string {
	return [...]string{
		"send", "recv", "probe", "sendrecv", "startsend", "startrecv", "exchange", "startexchange", "transfers", "wait", "shrink",
	}[v]
}

// Message describes such a call. A Sendrecv has the peer and the tag of its receive.
type Message struct {
	Peer, Tag int // these may be match.AnyPeer and match.AnyTag
	Verb      Verb
}

// HasPeer reports whether the call has one peer and one tag.
func (v Verb) HasPeer() bool { return v < Exchange }

func (m Message) describe(comm string) string {
	if !m.Verb.HasPeer() {
		return fmt.Sprintf("%v on %s", m.Verb, comm)
	}
	direction, peer, tag := "from", fmt.Sprint("rank ", m.Peer), fmt.Sprint("tag ", m.Tag)
	if m.Verb == Send || m.Verb == StartSend {
		direction = "to"
	}
	if m.Peer == match.AnyPeer {
		peer = "any rank"
	} else if m.Peer < 0 {
		peer = "no rank"
	}
	if m.Tag == match.AnyTag {
		tag = "any tag"
	}
	return fmt.Sprintf("%v %s %s on %s (%s)", m.Verb, direction, peer, comm, tag)
}
