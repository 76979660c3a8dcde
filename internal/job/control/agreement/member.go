// Package agreement is the protocol by which the members of a communicator agree on which of them are
// left. It is a state machine with no goroutines, clocks or I/O. Its caller carries the messages, and
// calls one method of a Member at a time.
//
// Each member is a register that keeps the first decision that it accepts, and it replies whether or not
// it is in Shrink. A call of Shrink has three phases:
//
//  1. It follows an earlier member that is neither gone nor cancelled, until that one has a result. That is
//     its parent in a binomial tree if possible, so few members follow the same one.
//  2. If there is no such member, it surveys all others until each has called Shrink or is gone. The survey
//     has a ballot, as in Paxos. A member replies with what it has accepted, and refuses lower ballots from
//     then on.
//  3. It proposes what has been accepted, or else a decision of its own, to all members of that decision.
//     Once each has accepted it or is gone, that is the result. A call that is refused begins again.
//
// A result is in the register of every member that is not gone, and a register never changes, so all results
// are equal. The ballots keep members that are not gone from accepting different decisions, after which there
// could be no result. No call needs another to finish, so any may be cancelled. The requests of a round may
// arrive in any order, so they can be passed down a tree.
//
// The protocol relies on a member that is reported as gone being gone for good. Members that give each
// other up, and have no register in common, reach different results.
package agreement

import (
	"slices"

	"github.com/gompirun/gompi/internal/job/control/overlay"
)

type phase uint8

const (
	following phase = iota // it asks its leader
	searching              // it asks a range of earlier members, to find a leader
	surveying
	proposing
	decided
)

// Member is one member's state. The zero value has not called Shrink. It is comparable, and a copy
// shares nothing with the original.
type Member struct {
	self, size              int
	called, running, closed bool
	promised                uint64 // it refuses lower ballots
	accepted                Decision

	// A cancelled call leaves these as they are, and the next one goes on from there.
	phase   phase
	leader  int
	from    int      // it searches the members from this one up to itself
	ballot  uint64   // of its survey and its proposal
	own     Decision // the one that it has made, if any
	carried Decision // what it proposes, and in the end the result
}

// Handle acts on a request, and returns the reply. Handling a request again, or late, does no harm.
func (m *Member) Handle(request Message) Message {
	switch {
	case m.phase == decided:
		return Message{Kind: Decided, Decision: m.carried}
	case m.closed:
		return Message{Kind: Gone}
	case !m.called:
		return Message{Kind: Idle}
	case request.Kind == Survey || request.Kind == Propose:
		return m.vote(request)
	case m.running:
		return Message{Kind: Running}
	}
	return Message{Kind: Cancelled}
}

func (m *Member) vote(request Message) Message {
	conflicts := request.Kind == Propose && m.accepted.exists() && m.accepted != request.Decision
	if request.Ballot < m.promised || conflicts {
		return Message{Kind: Refused, Ballot: m.promised}
	}
	m.promised = request.Ballot
	if request.Kind == Survey {
		return Message{Kind: Promised, Decision: m.accepted}
	}
	m.accepted = request.Decision
	return Message{Kind: Accepted}
}

// Begin starts a call of Shrink by one of size members. It reports false, and does nothing, if a call is
// running or has had a result.
func (m *Member) Begin(self, size int) bool {
	if m.running || m.phase == decided {
		return false
	}
	if !m.called {
		m.self, m.size = self, size
		m.restart()
	}
	m.called, m.running = true, true
	return true
}

// restart turns to the first phase.
func (m *Member) restart() {
	m.ballot, m.carried = 0, Decision{}
	if m.self == 0 {
		m.lead()
		return
	}
	m.phase, m.leader, m.from = following, overlay.Parent(m.self), overlay.Parent(m.self)
}

// lead turns to the survey, with a ballot that no other member uses and that is above all that it knows of.
func (m *Member) lead() {
	size := uint64(m.size)
	m.phase, m.leader, m.ballot = surveying, 0, (m.promised/size+1)*size+uint64(m.self)
	m.promised, m.from = m.ballot, 0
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
	first, end := 0, m.size
	switch m.phase {
	case following:
		return Message{Kind: Query}, []int{m.leader}
	case searching:
		request, first, end = Message{Kind: Query}, m.from, m.self
	case surveying:
		request = Message{Kind: Survey, Ballot: m.ballot}
	default:
		request = Message{Propose, m.ballot, m.carried}
	}
	for member := first; member < end; member++ {
		if member != m.self && (m.phase != proposing || m.carried.Members.Has(member)) {
			to = append(to, member)
		}
	}
	return request, to
}

// Advance takes the replies to a Round, in the order of its members. If it returns missing members, the
// call waits for those, and the next Round should follow after a pause. If it returns survivors, the
// caller makes a decision of them and passes it to Propose. That happens once at most.
func (m *Member) Advance(replies []Message) (missing, survivors []int) {
	_, asked := m.Round()
	if i := indexOf(replies, Decided); i >= 0 {
		m.decide(replies[i].Decision)
		return nil, nil
	}
	if i := indexOf(replies, Refused); i >= 0 {
		m.promised = max(m.promised, replies[i].Ballot)
		m.restart()
		return asked[i : i+1], nil
	}
	switch m.phase {
	case surveying:
		return m.survey(asked, replies)
	case proposing:
		if missing = lacking(Accepted, asked, replies); missing == nil {
			m.decide(m.carried)
		}
		return missing, nil
	}
	return m.follow(asked, replies), nil
}

func indexOf(replies []Message, kind Kind) int {
	return slices.IndexFunc(replies, func(reply Message) bool { return reply.Kind == kind })
}

// lacking returns the members that are not gone, and whose replies are not of a kind.
func lacking(kind Kind, asked []int, replies []Message) (members []int) {
	for i, reply := range replies {
		if reply.Kind != kind && reply.Kind != Gone {
			members = append(members, asked[i])
		}
	}
	return members
}

// follow makes the first of the members asked that may still get a result the leader. If there is none, it
// widens the search. It waits for a late member only if no earlier one can be followed.
func (m *Member) follow(asked []int, replies []Message) (missing []int) {
	i := slices.IndexFunc(replies, func(reply Message) bool { return reply.Kind != Gone && reply.Kind != Cancelled && reply.Kind != Late })
	switch {
	case i >= 0:
		m.phase, m.leader = following, asked[i]
		return asked[i : i+1]
	case len(asked) < m.self-m.from:
		m.phase, m.leader = searching, 0
	case m.from > 0:
		m.phase, m.leader, m.from = searching, 0, overlay.Parent(m.from)
	case indexOf(replies, Late) >= 0:
		return []int{asked[indexOf(replies, Late)]}
	default:
		m.lead()
	}
	return nil
}

func (m *Member) survey(asked []int, replies []Message) (missing, survivors []int) {
	missing = lacking(Promised, asked, replies)
	d, holders := m.choose(asked, replies)
	if d.exists() {
		missing = slices.DeleteFunc(missing, func(member int) bool { return !d.Members.Has(member) })
	}
	switch {
	case len(missing) > 0:
		return missing, nil
	case d.exists():
		m.propose(d)
	case holders != nil:
		return holders, nil // some of them have gone since they replied
	case m.own.exists():
		m.propose(m.own)
	default:
		survivors = append(lacking(Gone, asked, replies), m.self)
		slices.Sort(survivors)
	}
	return nil, survivors
}

// choose returns a decision that has been accepted, and none of whose members has accepted another, if there is
// one. It also returns the members that have accepted any.
func (m *Member) choose(asked []int, replies []Message) (chosen Decision, holders []int) {
	var held, candidates []Decision
	note := func(member int, d Decision) {
		if d.exists() {
			holders, held = append(holders, member), append(held, d)
			if !slices.Contains(candidates, d) {
				candidates = append(candidates, d)
			}
		}
	}
	note(m.self, m.accepted)
	for i, reply := range replies {
		note(asked[i], reply.Decision)
	}
	for _, d := range candidates {
		unopposed := true
		for i, member := range holders {
			unopposed = unopposed && (held[i] == d || !d.Members.Has(member))
		}
		if unopposed {
			return d, holders
		}
	}
	return Decision{}, holders
}

// Propose starts the last phase with a decision that this member has made.
func (m *Member) Propose(d Decision) {
	m.own = d
	m.propose(d)
}

func (m *Member) propose(d Decision) {
	m.phase, m.carried = proposing, d
	if d.Members.Has(m.self) && m.vote(Message{Propose, m.ballot, d}).Kind == Refused {
		m.restart()
	}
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
