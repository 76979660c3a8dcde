package bootstrap

// An Event is something that the hub has learnt about why a job may end.
type Event struct {
	Kind EventKind
	Rank int // the rank that it happened to
	Peer int // for Blamed and Stranded
	Code int // for Aborted
}

// EventKind says what happened to an Event's rank.
type EventKind uint8

const (
	// Aborted means that the rank called Abort.
	Aborted EventKind = iota
	// PeerLost means that the rank expects to fail because the culprit is gone.
	PeerLost
	// StartupFailed means that the rank cannot start up because the culprit has left.
	StartupFailed

	eventKinds
)

// Events delivers at most one event of each kind per rank, and need not be
// read. An event is queued before its rank gets an answer, so it is there by
// the time that the rank's exit can be seen.
func (h *Hub) Events() <-chan Event { return h.events }

// report queues e. The caller holds h.mu.
func (h *Hub) report(e Event) {
	if done := &h.members[e.Rank].reported[e.Kind]; !*done {
		*done = true
		h.events <- e
	}
}
