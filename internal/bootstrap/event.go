package bootstrap

// An Event is something that the hub has learnt about why a job may end.
type Event struct {
	Kind EventKind
	Rank int // the rank that it happened to
	Peer int // the rank that is gone, for PeerLost and StartupFailed
	Code int // for Aborted
}

// EventKind says what happened to an Event's rank.
type EventKind uint8

const (
	// Aborted means that the rank called Abort.
	Aborted EventKind = iota
	// PeerLost means that the rank expects to fail because Peer is gone.
	PeerLost
	// StartupFailed means that the rank cannot finish start-up because Peer has left.
	StartupFailed

	eventKinds
)

// Events delivers at most one event of each kind per rank, and need not be read. The hub queues an
// event before it answers the rank, so the event is available by the time that the rank exits.
func (h *Hub) Events() <-chan Event { return h.events }

// report queues e, unless its rank has had an event of that kind. The caller holds h.mu.
func (h *Hub) report(e Event) {
	if done := &h.members[e.Rank].reported[e.Kind]; !*done {
		*done = true
		h.events <- e
	}
}
