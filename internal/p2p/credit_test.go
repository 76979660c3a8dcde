package p2p

import "testing"

// unexpectedBytes returns how many bytes of eager messages a context keeps.
func unexpectedBytes(c *Context) int {
	return locked(c.endpoint, func() (kept int) {
		for m := range c.unexpected.All {
			if m.eager {
				kept += len(m.bytes)
			}
		}
		return kept
	})
}

// exhaustCredit sends short messages that nobody receives, more than the credit covers.
func (j *job) exhaustCredit() (sends []*Request) {
	for range 2 * leastCredit / short {
		sends = append(sends, j.send(0, source(short)))
		j.settle()
	}
	return sends
}

// checkCreditIsBack checks that half of the credit can be spent without a receive.
func (j *job) checkCreditIsBack() {
	j.t.Helper()
	j.settle()
	if s := j.send(1, source(leastCredit/2-eagerOverhead)); !s.Done() || s.Err != nil {
		j.t.Error("the credit has not come back")
	}
}

func TestUnreceivedMessagesStayWithinTheCreditLimit(t *testing.T) {
	j := newJob(t, options{size: largeJob})
	sends := j.exhaustCredit()
	const fit = leastCredit / (short + eagerOverhead)
	if kept := unexpectedBytes(j.in); kept != fit*short || !sends[fit-1].Done() || sends[fit].Done() {
		t.Fatalf("the receiver keeps %d bytes, want the %d messages that the credit covers", kept, fit)
	}
	for _, s := range sends {
		j.finish(nil, j.recv(0, space(short)), s)
	}
	j.checkCreditIsBack()
}

func TestAContextThatEndsGivesBackItsCredit(t *testing.T) {
	for name, end := range map[string]func(*Context){"Close": (*Context).Close, "Fail": func(c *Context) { c.Fail(errTest) }} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, options{size: largeJob})
			j.exhaustCredit()
			end(j.in)
			j.exhaustCredit() // these are discarded as they arrive
			j.useContext(1)
			j.checkCreditIsBack()
		})
	}
}

func TestACancelledSendGivesBackItsCredit(t *testing.T) {
	j := newJob(t, options{size: largeJob})
	j.fabric.Fill(0, 1)
	first := j.send(0, source(0))
	for range 3 {
		s := j.send(0, source(leastCredit/3))
		j.from.Cancel(s)
		j.finish(ErrCancelled, s)
	}
	j.fabric.Resume(0, 1)
	j.finish(nil, first)
	j.checkCreditIsBack()
}

func TestASenderThatNeverWaitsFindsItsCredit(t *testing.T) {
	j := newJob(t, options{size: largeJob})
	for i := range 4 * leastCredit / short {
		if s := j.send(0, source(short)); !s.Done() {
			t.Fatalf("message %d was not eager", i)
		}
		r := j.recv(0, space(short))
		eventually(t, "the receive", func() bool { j.to.Progress(); return r.Done() })
	}
}
