package agreement

import "fmt"

// The model runs the Members of up to four ranks. A step is one of these:
//
//   - A rank calls Shrink for the first time, or again after it was cancelled.
//   - A request of a rank's round arrives. It may arrive any number of times, and the latest reply counts.
//     So a member may act on a request and die before its reply has been read.
//   - A rank that has all the replies of its round advances.
//   - A rank dies, closes, or is cancelled. These are the faults.
//   - A survey or a proposal arrives whose sender has meanwhile had a fault.

const maxRanks = 4

// rank is a Member, and what its surroundings hold for it.
type rank struct {
	member  Member
	dead    bool
	replies [maxRanks]Message // by position in the round
}

func (r rank) gone() bool { return r.dead || r.member.closed }

// state is that of a whole job. Its ranks and decisions are indices into the model's tables.
type state struct {
	ranks    [maxRanks]uint16
	late     [maxRanks][2]lateRequest // for each sender, its latest survey and its latest proposal
	proposed [maxRanks]uint8          // for each rank, a bit for each member of the decision that it has made
	called   uint8                    // a bit for each rank that has called Shrink
	result   uint8                    // the context of the first result
	faults   uint8
}

// lateRequest is a request that is still on its way to some ranks.
type lateRequest struct {
	ballot, context uint8
	to              uint8 // a bit for each
}

// step names a transition.
type step struct {
	verb     verb
	rank, to uint8
}

type verb uint8

const (
	calls verb = iota
	asks
	advances
	// No rank may have to rely on one of the following in order to finish.
	retries
	arrivesLate
	dies
	closes
	isCancelled
)

func (s step) String() string {
	return fmt.Sprint(s.rank, [...]string{
		" calls", fmt.Sprint(" asks ", s.to), " advances", " retries", fmt.Sprint("'s request reaches ", s.to),
		" dies", " closes", " is cancelled",
	}[s.verb])
}

// protocol is the code under test. A mutation replaces a part of it.
type protocol struct {
	handle  func(*Member, Message) Message
	advance func(*Member, []Message) (missing, survivors []int)
	cancel  func(*Member)
	close   func(*Member)
	child   func(*Member) uint64 // nil leaves it unchecked
}

func realProtocol() protocol {
	return protocol{(*Member).Handle, (*Member).Advance, (*Member).Cancel, (*Member).Close, (*Member).Child}
}

type model struct {
	protocol
	size, maxFaults int

	ranks []rank
	index map[rank]uint16
	// Many states have the same ranks, so the protocol's answers are kept.
	rounds    map[uint16]round
	exchanges map[[3]uint16][2]uint16
	violation error
}

type round struct {
	request Message
	to      []int
}

func newModel(p protocol, size, maxFaults int) *model {
	return &model{
		protocol: p, size: size, maxFaults: maxFaults, ranks: []rank{{}}, index: map[rank]uint16{{}: 0},
		rounds: map[uint16]round{}, exchanges: map[[3]uint16][2]uint16{},
	}
}

func (m *model) indexOf(r rank) uint16 {
	i, ok := m.index[r]
	if !ok {
		if len(m.ranks) == 1<<16 {
			panic("the table of ranks is full")
		}
		i = uint16(len(m.ranks))
		m.index[r], m.ranks = i, append(m.ranks, r)
	}
	return i
}

func (m *model) with(s state, i int, r rank) state {
	s.ranks[i] = m.indexOf(r)
	return s
}

func (m *model) roundOf(index uint16) round {
	r, ok := m.rounds[index]
	if !ok {
		member := m.ranks[index].member
		r.request, r.to = member.Round()
		m.rounds[index] = r
	}
	return r
}

// decisionOf returns the decision that a rank has made. Its context is the rank's number plus 1.
func (s state) decisionOf(i int) Decision {
	return Decision{Context: uint64(i + 1), BoardAt: int64(100 + i), Members: Set([]byte{s.proposed[i]})}
}

// successors calls visit for each step that is possible in a state.
func (m *model) successors(s state, visit func(step, state)) {
	for i := range m.size {
		r, me := m.ranks[s.ranks[i]], uint8(i)
		m.deliverLate(s, i, visit)
		if r.dead {
			continue
		}
		if r.member.running {
			m.runRound(s, i, visit)
		} else if begun := r; !r.member.closed && begun.member.Begin(i, m.size) {
			next, verb := m.with(s, i, begun), calls
			if r.member.called {
				verb = retries
			}
			next.called |= 1 << i
			visit(step{verb, me, 0}, next)
		}
		if int(s.faults) < m.maxFaults {
			m.injectFaults(s, i, visit)
		}
	}
}

func (m *model) deliverLate(s state, to int, visit func(step, state)) {
	for from := range m.size {
		for slot, late := range s.late[from] {
			if late.to>>to&1 == 0 {
				continue
			}
			next, receiver, request := s, m.ranks[s.ranks[to]], Message{Kind: Survey, Ballot: uint64(late.ballot)}
			if late.context != 0 {
				request.Kind, request.Decision = Propose, s.decisionOf(int(late.context)-1)
			}
			m.deliver(&receiver, request)
			next.late[from][slot].to &^= 1 << to
			visit(step{arrivesLate, uint8(from), uint8(to)}, m.with(next, to, receiver))
		}
	}
}

// withoutSpentRequests drops the late requests that can no longer change their receivers, so that fewer states differ.
func (m *model) withoutSpentRequests(s state) state {
	for from := range m.size {
		for slot := range s.late[from] {
			late := &s.late[from][slot]
			for to := 0; late.to>>to != 0; to++ {
				r := &m.ranks[s.ranks[to]]
				if r.gone() || r.member.phase == decided || late.context == 0 && uint64(late.ballot) <= r.member.promised ||
					late.context != 0 && r.member.accepted.exists() && uint64(late.ballot) <= r.member.promised {
					late.to &^= 1 << to
				}
			}
			if late.to == 0 {
				*late = lateRequest{}
			}
		}
	}
	return s
}

func (m *model) deliver(to *rank, request Message) Message {
	if to.dead {
		return Message{Kind: Gone}
	}
	return m.handle(&to.member, request)
}

func (m *model) runRound(s state, i int, visit func(step, state)) {
	round, complete := m.roundOf(s.ranks[i]), true
	for position, to := range round.to {
		complete = complete && m.ranks[s.ranks[i]].replies[position].Kind != 0
		key := [3]uint16{s.ranks[i], s.ranks[to], uint16(position)}
		after, ok := m.exchanges[key]
		if !ok {
			sender, other := m.ranks[s.ranks[i]], m.ranks[s.ranks[to]]
			sender.replies[position] = m.deliver(&other, round.request)
			if sender.member.phase == following && m.changesNothing(sender) {
				sender.replies[position] = Message{} // as if it had advanced, so that fewer states differ
			}
			after = [2]uint16{m.indexOf(sender), m.indexOf(other)}
			m.exchanges[key] = after
		}
		next := s
		next.ranks[i], next.ranks[to] = after[0], after[1]
		visit(step{asks, uint8(i), uint8(to)}, next)
	}
	if !complete {
		return
	}
	r := m.ranks[s.ranks[i]]
	_, survivors := m.advance(&r.member, r.replies[:len(round.to)])
	r.replies = [maxRanks]Message{}
	if int(r.member.ballot)/m.size > 2*(m.maxFaults+1) {
		m.violation = fmt.Errorf("termination: rank %d is refused again and again", i)
	}
	if survivors != nil {
		if s.proposed[i] != 0 {
			m.violation = fmt.Errorf("validity: rank %d makes a second decision", i)
		}
		s.proposed[i] = SetOf(survivors...)[0]
		r.member.Propose(s.decisionOf(i))
	}
	if d, ok := r.member.Result(); ok && s.result == 0 {
		s.result = uint8(d.Context)
	}
	visit(step{advances, uint8(i), 0}, m.with(s, i, r))
}

// changesNothing reports whether the reply of its leader leaves a member as it is.
func (m *model) changesNothing(r rank) bool {
	advanced := r.member
	m.advance(&advanced, r.replies[:1])
	return advanced == r.member
}

func (m *model) injectFaults(s state, i int, visit func(step, state)) {
	r := m.ranks[s.ranks[i]]
	s.faults++
	if r.member.running {
		round := m.roundOf(s.ranks[i])
		late := lateRequest{ballot: uint8(round.request.Ballot), context: uint8(round.request.Decision.Context)}
		for position, to := range round.to {
			if kind := r.replies[position].Kind; kind == 0 || kind == Idle {
				late.to |= 1 << to
			}
		}
		if round.request.Kind != Query && late.to != 0 {
			s.late[i][round.request.Kind-Survey] = late
		}
		r.replies = [maxRanks]Message{}
		m.cancel(&r.member)
		visit(step{isCancelled, uint8(i), 0}, m.with(s, i, r))
	}
	if !r.member.closed {
		m.close(&r.member)
		visit(step{closes, uint8(i), 0}, m.with(s, i, r))
	}
	visit(step{dies, uint8(i), 0}, m.with(s, i, rank{dead: true}))
}

// check returns an error if a state breaks a safety property.
func (m *model) check(s state) error {
	if m.violation != nil || s.result == 0 {
		return m.violation
	}
	want := s.decisionOf(int(s.result) - 1)
	for i := range m.size {
		r, in := &m.ranks[s.ranks[i]], want.Members.Has(i)
		got, returned := r.member.Result()
		switch {
		case returned && got != want:
			return fmt.Errorf("agreement: rank %d has %+v, and another had %+v", i, got, want)
		case in && s.called>>i&1 == 0:
			return fmt.Errorf("validity: rank %d is in the result without having called", i)
		case !in && (returned || !r.gone()):
			return fmt.Errorf("validity: rank %d is left out", i)
		case m.child == nil:
		case !r.gone() && m.child(&r.member) != want.Context:
			return fmt.Errorf("child: rank %d does not expect the result", i)
		case r.gone() && !returned && m.child(&r.member) != 0:
			return fmt.Errorf("child: rank %d expects a communicator that it will never make", i)
		}
	}
	return nil
}

// finished reports whether every rank that is not gone has called Shrink, and no call is running.
func (m *model) finished(s state) bool {
	for i := range m.size {
		if r := &m.ranks[s.ranks[i]]; !r.gone() && (r.member.running || !r.member.called) {
			return false
		}
	}
	return true
}
