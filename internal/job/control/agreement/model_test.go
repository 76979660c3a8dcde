package agreement

import "fmt"

// The model runs the Members of up to four ranks. A step is one of these:
//
//   - A rank calls Shrink for the first time, or again after it was cancelled.
//   - A request of a rank's round arrives. It may arrive any number of times, and the latest reply counts.
//     So a member may act on a request and die before its reply has been read.
//   - A rank that has all the replies of its round advances.
//   - A rank dies, closes, or is cancelled. These are the faults.
//   - A proposal arrives whose sender has meanwhile had a fault.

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
	late     [maxRanks]uint8 // for each receiver, a bit for each rank whose decision is on its way there
	proposed [maxRanks]uint8 // for each rank, a bit for each member of the decision that it has made
	called   uint8           // a bit for each rank that has called Shrink
	result   uint8           // the context of the first result
	faults   uint8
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
		" calls", fmt.Sprint(" asks ", s.to), " advances", " retries", fmt.Sprint("'s decision reaches ", s.to),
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
		for from := range m.size {
			if s.late[i]>>from&1 != 0 {
				next, receiver := s, r
				m.deliver(&receiver, Message{Propose, s.decisionOf(from)})
				next.late[i] &^= 1 << from
				visit(step{arrivesLate, uint8(from), me}, m.with(next, i, receiver))
			}
		}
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
			receiver := &other
			if to == i {
				receiver = &sender
			}
			sender.replies[position] = m.deliver(receiver, round.request)
			after = [2]uint16{m.indexOf(sender), m.indexOf(*receiver)}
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

func (m *model) injectFaults(s state, i int, visit func(step, state)) {
	r := m.ranks[s.ranks[i]]
	s.faults++
	if r.member.running {
		round := m.roundOf(s.ranks[i])
		if round.request.Kind == Propose && r.replies[0].Kind == 0 {
			s.late[round.to[0]] |= 1 << (round.request.Decision.Context - 1)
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
