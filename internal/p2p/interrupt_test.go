package p2p_test

import (
	"errors"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// underWay is a message that has been sent and received for some steps.
type underWay struct {
	*pair
	t        *testing.T
	src, dst offload.View
	s, r     *p2p.Detached
}

// atEveryStep calls interrupt after each number of steps of a message on each route. Afterwards it
// cancels what is left, and checks that no loan is open.
func atEveryStep(t *testing.T, interrupt func(underWay)) {
	openDevice(t) // so that all the pairs use the same staging memory
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			p := newPair(t, route.where)
			src, dst := p.buffer(route.src, message[:route.size]), p.buffer(route.dst, blank[:route.size])
			for steps, ended := 0, false; !ended && !t.Failed(); steps++ {
				if steps == maxSteps {
					t.Fatal("the transfers do not end")
				}
				p := newPair(t, route.where)
				p.write(src, message)
				p.write(dst, blank)
				s, r := p.send(src), p.recv(dst)
				ended = p.run(steps, s, r)
				interrupt(underWay{p, t, src, dst, s, r})
				s.Cancel()
				r.Cancel()
				p.checkNoLoans()
				if t.Failed() {
					t.Logf("that was after %d steps", steps)
				}
			}
		})
	}
}

func TestACancelledSendNoLongerReadsItsBuffer(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.s.Cancel()
		if !m.s.Advance() || m.s.Err != nil && !errors.Is(m.s.Err, match.ErrCancelled) {
			m.t.Errorf("the send has not ended, or has the error %v", m.s.Err)
		}
		m.checkNoLoans()
		m.write(m.src, blank)
		received := m.run(maxSteps, m.s, m.r) && m.r.Err == nil
		switch {
		case received && !m.holds(m.dst, message):
			m.t.Error("the receiver got bytes that were written after the send had ended")
		case !received && m.s.Err == nil:
			m.t.Error("the send has succeeded, but the message has not arrived")
		case m.r.Err != nil && !errors.Is(m.r.Err, match.ErrSendCancelled):
			m.t.Errorf("the receive has the error %v", m.r.Err)
		}
	})
}

func TestACancelledReceiveNoLongerWritesItsBuffer(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.r.Cancel()
		if !m.r.Advance() || m.r.Err != nil && !errors.Is(m.r.Err, match.ErrCancelled) {
			m.t.Errorf("the receive has not ended, or has the error %v", m.r.Err)
		}
		if m.r.Err == nil && !m.holds(m.dst, message) {
			m.t.Error("the receive has succeeded without the message")
		}
		m.write(m.dst, blank)
		m.run(maxSteps, m.s, m.r)
		if !m.holds(m.dst, blank) {
			m.t.Error("the buffer was written after the receive had ended")
		}
	})
}

func TestACutLinkEndsBothTransfers(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		m.fabric.Cut(0, m.receiver)
		if !m.run(maxSteps, m.s, m.r) {
			m.t.Fatal("the transfers have not ended")
		}
		m.checkNoLoans()
		for _, err := range []error{m.s.Err, m.r.Err} {
			if err != nil && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
				m.t.Errorf("the error %v is not the link's", err)
			}
		}
		if m.r.Err == nil && !m.holds(m.dst, message) {
			m.t.Error("the receive has succeeded without the message")
		}
	})
}

func TestACopiedLoanIsReceivedEvenIfTheReplyIsLost(t *testing.T) {
	p := newPair(t, neighbour)
	dst := p.buffer(device, blank[:short])
	s, r := p.send(p.buffer(device, message[:short])), p.recv(dst)
	p.fabric.Fill(1, 0)
	p.run(maxSteps, s, r)
	p.fabric.Cut(0, 1)
	if !p.run(maxSteps, s, r) || s.Err == nil || r.Err != nil || !p.holds(dst, message) {
		t.Errorf("the send has the error %v, and the receive %v; want only the send to fail", s.Err, r.Err)
	}
}
