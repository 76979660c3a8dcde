// Package agreement is the protocol by which the members of a communicator agree on which of them are
// left. It is a state machine with no goroutines, clocks or I/O. Its caller carries the messages, and
// calls one method of a Member at a time.
//
// Each member is a register that keeps the first decision proposed to it, and it replies whether or not
// it is in Shrink. A call of Shrink has three phases:
//
//  1. It follows the first earlier member that is neither gone nor cancelled, until that one has a result.
//  2. If there is no such member, it surveys all others until each has called Shrink or is gone.
//  3. It proposes a decision to the members one at a time, in ascending order, and carries on with
//     whatever each has accepted. What it holds after the last one is the result.
//
// Of any two members that get a result, one was alive while both results were reached. Both passed
// through that member's register, and every later register was offered only what that one holds, so the
// results are equal. No call needs another to finish, so any may be cancelled. The first phase only saves
// messages: without failures, one member sends O(P) requests and each other talks to that one alone.
//
// The protocol relies on a member that is reported as gone being gone for good. Members that give each
// other up, and have no register in common, reach different results.
package agreement

type phase uint8

const (
	following phase = iota
	surveying
	proposing
	decided
)

// Member is one member's state. The zero value has not called Shrink. It is comparable, and a copy
// shares nothing with the original.
type Member struct {
	self, size              int
	called, running, closed bool
	accepted                Decision

	// A cancelled call leaves these as they are, and the next one goes on from there.
	phase   phase
	peer    int      // the member that it follows or proposes to
	carried Decision // what it proposes, and in the end the result
}

// Handle acts on a request, and returns the reply. Handling a request again, or late, does no harm.
func (m *Member) Handle(request Message) Message {
	switch {
	case m.phase == decided:
		return Message{Decided, m.carried}
	case m.closed:
		return Message{Kind: Gone}
	case !m.called:
		return Message{Kind: Idle}
	case request.Kind == Propose:
		if !m.accepted.exists() {
			m.accepted = request.Decision
		}
		return Message{Accepted, m.accepted}
	case m.running:
		return Message{Kind: Running}
	}
	return Message{Kind: Cancelled}
}

// Begin starts a call of Shrink by one of size members. It reports false, and does nothing, if a call is
// running or has had a result.
func (m *Member) Begin(self, size int) bool {
	if m.running || m.phase == decided {
		return false
	}
	m.self, m.size, m.called, m.running = self, size, true, true
	if m.phase == following {
		m.follow(m.peer)
	}
	return true
}

// Cancel ends the running call without a result. The member still counts as one that has called.
func (m *Member) Cancel() { m.running = false }

// Close says that the member has closed the communicator, and will not call Begin again.
func (m *Member) Close() {
	if m.phase != decided {
		*m = Member{}
	}
	m.closed = true
}

// Round returns the request that the running call makes next, and the members that it goes to. The
// caller passes their replies to Advance.
func (m *Member) Round() (request Message, to []int) {
	switch m.phase {
	case following:
		return Message{Kind: Query}, []int{m.peer}
	case proposing:
		return Message{Propose, m.carried}, []int{m.peer}
	}
	for member := range m.size {
		if member != m.self {
			to = append(to, member)
		}
	}
	return Message{Kind: Query}, to
}

// Advance takes the replies to a Round, in the order of its members. If it returns missing members, the
// call waits for those, and the next Round should follow after a pause. If it returns survivors, the
// caller makes a decision of them and passes it to Propose. That happens once at most.
func (m *Member) Advance(replies []Message) (missing, survivors []int) {
	for _, reply := range replies {
		if reply.Kind == Decided {
			m.decide(reply.Decision)
			return nil, nil
		}
	}
	switch m.phase {
	case following:
		if kind := replies[0].Kind; kind != Gone && kind != Cancelled {
			return []int{m.peer}, nil
		}
		m.follow(m.peer + 1)
	case surveying:
		return m.survey(replies)
	case proposing:
		if replies[0].Kind == Accepted {
			m.carried = replies[0].Decision
		}
		m.proposeFrom(m.peer + 1)
	}
	return nil, nil
}

func (m *Member) follow(member int) {
	m.peer = member
	if member == m.self {
		m.phase = surveying
	}
}

func (m *Member) survey(replies []Message) (missing, survivors []int) {
	if m.accepted.exists() {
		m.Propose(m.accepted)
		return nil, nil
	}
	for member := range m.size {
		kind := Running
		if member != m.self {
			kind, replies = replies[0].Kind, replies[1:]
		}
		switch kind {
		case Running, Cancelled:
			survivors = append(survivors, member)
		case Gone:
		default:
			missing = append(missing, member)
		}
	}
	if missing != nil {
		return missing, nil
	}
	return nil, survivors
}

// Propose starts the last phase with a decision.
func (m *Member) Propose(d Decision) {
	m.phase, m.carried = proposing, d
	m.proposeFrom(0)
}

// proposeFrom turns to the first member from a given one on that is in the decision. The others are gone.
func (m *Member) proposeFrom(member int) {
	for m.peer = member; m.peer < m.size; m.peer++ {
		if m.carried.Members.Has(m.peer) {
			return
		}
	}
	m.decide(m.carried)
}

func (m *Member) decide(d Decision) { *m = Member{called: true, phase: decided, carried: d} }

// Result returns the result of the member's call, and whether there is one yet.
func (m *Member) Result() (Decision, bool) {
	if m.phase != decided {
		return Decision{}, false
	}
	return m.carried, true
}

// Child returns the context of the communicator that this member has got or may still get, or 0. Once
// any member has a result, that is the result's context on all its members that have not closed.
func (m *Member) Child() uint64 {
	switch {
	case m.closed:
		return 0
	case m.phase == decided:
		return m.carried.Context
	}
	return m.accepted.Context
}
