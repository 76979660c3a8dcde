package agreement

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAllInterleavingsAgreeAndEnd(t *testing.T) {
	faults := [maxRanks]int{4, 4, 1, 1}
	if os.Getenv("GOMPI_TEST_EXHAUSTIVE") != "" {
		faults = [maxRanks]int{8, 8, 2, 1}
	}
	for i, most := range faults {
		t.Run(fmt.Sprintf("ranks=%d,faults=%d", i+1, most), func(t *testing.T) {
			states, err := newModel(realProtocol(), i+1, most).explore()
			if err != nil {
				t.Error(err)
			}
			t.Log(states, "states")
		})
	}
}

// replacing makes members send one kind of reply in place of another.
func replacing(kind, with Kind) func(*protocol) {
	return func(p *protocol) {
		p.handle = func(m *Member, request Message) Message {
			reply := m.Handle(request)
			if reply.Kind == kind {
				return Message{Kind: with}
			}
			return reply
		}
	}
}

var mutations = []struct {
	name, breaks string
	apply        func(*protocol)
}{
	{"a cancelled member says that it is running", "termination", replacing(Cancelled, Running)},
	{"a cancelled member says that it has not called", "termination", replacing(Cancelled, Idle)},
	{"a closed member says that it has not called", "termination", replacing(Gone, Idle)},
	{"a member that has called counts as gone", "validity", replacing(Promised, Gone)},
	{"a member that has not called counts as one that has", "validity", replacing(Idle, Promised)},
	{"a member does not say what it has accepted", "termination", replacing(Promised, Promised)},
	{"a refusal counts as acceptance", "child", func(p *protocol) {
		p.handle = func(m *Member, request Message) Message {
			if reply := m.Handle(request); reply.Kind != Refused || request.Kind != Propose {
				return reply
			}
			return Message{Kind: Accepted}
		}
	}},
	{"a member accepts a proposal with a lower ballot", "termination", func(p *protocol) {
		p.handle = func(m *Member, request Message) Message {
			if request.Kind == Propose {
				request.Ballot = max(request.Ballot, m.promised)
			}
			return m.Handle(request)
		}
	}},
	{"a member does not keep what it accepts", "agreement", func(p *protocol) {
		p.handle = func(m *Member, request Message) Message {
			reply := m.Handle(request)
			m.accepted = Decision{}
			return reply
		}
		p.child = nil
	}},
	{"a cancelled member forgets what it has accepted", "child", func(p *protocol) {
		p.cancel = func(m *Member) {
			m.accepted = Decision{}
			m.Cancel()
		}
	}},
	{"a closed member goes on expecting the result", "child", func(p *protocol) {
		p.close = func(m *Member) { m.running, m.closed = false, true }
		p.child = func(m *Member) uint64 { return m.accepted.Context }
	}},
}

func TestTheSimulationCatchesABrokenProtocol(t *testing.T) {
	for _, mutation := range mutations {
		t.Run(mutation.name, func(t *testing.T) {
			p := realProtocol()
			mutation.apply(&p)
			_, err := newModel(p, 3, 1).explore()
			if err == nil || !strings.HasPrefix(err.Error(), mutation.breaks) {
				t.Errorf("the simulation found %v, want a violation of %s", err, mutation.breaks)
			}
		})
	}
}

func TestALateMemberIsWaitedForOnlyIfNoOtherCanBeFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		kinds []Kind // of the members before member 7
		want  int    // the one that it waits for
	}{
		"its parent is late":       {[]Kind{Running, Running, Running, Running, Gone, Running, Late}, 5},
		"only the first one runs":  {[]Kind{Running, Late, Gone, Late, Late, Cancelled, Late}, 0},
		"all others have given up": {[]Kind{Gone, Cancelled, Gone, Late, Gone, Gone, Gone}, 3},
	} {
		var m Member
		m.Begin(7, 8)
		var missing []int
		for missing == nil {
			request, to := m.Round()
			if request.Kind != Query {
				t.Fatalf("%s: it has taken the lead", name)
			}
			replies := make([]Message, len(to))
			for i, member := range to {
				replies[i].Kind = c.kinds[member]
			}
			missing, _ = m.Advance(replies)
		}
		if len(missing) != 1 || missing[0] != c.want {
			t.Errorf("%s: it waits for %v, want %d", name, missing, c.want)
		}
	}
}

func TestAMessageSurvivesEncoding(t *testing.T) {
	m := Message{Propose, 1<<50 | 5, Decision{Context: 3<<40 | 9, BoardAt: 1 << 62, Members: SetOf(0, 7, 8, 70)}}
	got := Decode(m.Encode())
	if got != m {
		t.Errorf("got %+v, want %+v", got, m)
	}
	for member := range 100 {
		if want := member == 0 || member == 7 || member == 8 || member == 70; got.Decision.Members.Has(member) != want {
			t.Errorf("member %d is in the set: %t", member, !want)
		}
	}
	if short := Decode(m.Encode()[:headerSize-1]); short != (Message{}) {
		t.Errorf("too few bytes gave %+v", short)
	}
}
