package agreement

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAllInterleavingsAgreeAndEnd(t *testing.T) {
	faults := [maxRanks]int{4, 6, 2, 1}
	if os.Getenv("GOMPI_TEST_EXHAUSTIVE") != "" {
		faults = [maxRanks]int{8, 8, 4, 2}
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
	{"a cancelled member counts as gone", "validity", replacing(Cancelled, Gone)},
	{"a member that has not called counts as cancelled", "validity", replacing(Idle, Cancelled)},
	{"a member does not say what it has accepted", "child", replacing(Accepted, Running)},
	{"a member accepts a second decision", "child", func(p *protocol) {
		p.handle = func(m *Member, request Message) Message {
			if request.Kind == Propose {
				m.accepted = Decision{}
			}
			return m.Handle(request)
		}
	}},
	{"a member returns what it has accepted at once", "agreement", func(p *protocol) {
		p.advance = func(m *Member, replies []Message) (missing, survivors []int) {
			if m.accepted.exists() {
				m.decide(m.accepted)
				return nil, nil
			}
			return m.Advance(replies)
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

func TestADecisionSurvivesEncoding(t *testing.T) {
	d := Decision{Context: 3<<40 | 9, BoardAt: 1 << 62, Members: SetOf(0, 7, 8, 70)}
	got := Decode(d.Encode())
	if got != d {
		t.Errorf("got %+v, want %+v", got, d)
	}
	for member := range 100 {
		if want := member == 0 || member == 7 || member == 8 || member == 70; got.Members.Has(member) != want {
			t.Errorf("member %d is in the set: %t", member, !want)
		}
	}
	if short := Decode(d.Encode()[:decisionHeader-1]); short.exists() {
		t.Errorf("too few bytes gave %+v", short)
	}
}
