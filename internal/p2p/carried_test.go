package p2p

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
)

// withoutCredit returns a job whose sender has spent all its credit on messages with the tag 0.
func withoutCredit(t *testing.T, o options) *job {
	o.size = largeJob
	j := newJob(t, o)
	for locked(j.from, func() bool { return j.from.peer(j.receiver).credit >= eagerOverhead }) {
		j.finish(nil, j.send(0, source(0)))
	}
	return j
}

func TestAShortMessageWithoutCreditIsReceivedWithNoRoundTrip(t *testing.T) {
	for _, rings := range []bool{false, true} {
		for size, carried := range map[int]bool{1: true, maxCarried: true, maxCarried + 1: false} {
			t.Run(fmt.Sprint(rings, size), func(t *testing.T) {
				j := withoutCredit(t, options{rings: rings})
				s := j.send(1, source(size))
				j.settle()
				j.to.DrainAll()
				if s.Done() {
					t.Fatal("the send has not waited for its receive")
				}
				got := make([]byte, size)
				r := j.recv(1, offload.BytesView(got))
				if r.Done() != carried {
					t.Errorf("the receive is done at once: %t", r.Done())
				}
				j.finish(nil, s, r)
				if !bytes.Equal(got, content[:size]) {
					t.Error("the message is damaged")
				}
			})
		}
	}
}

func TestACarriedMessageReachesAnyReceive(t *testing.T) {
	for _, from := range []memory{host, device} {
		for _, to := range []memory{host, device} {
			for _, room := range []int{0, short / 2, short} {
				for _, postedFirst := range []bool{false, true} {
					j := withoutCredit(t, options{})
					dst := j.buffer(to, blank[:room])
					var r *Request
					if postedFirst {
						r = j.recv(1, dst)
					}
					s := j.send(1, j.buffer(from, content[:short]))
					if !postedFirst {
						j.settle()
						j.to.DrainAll()
						r = j.recv(1, dst)
					}
					j.finish(nil, s, r)
					if r.Size != short || !j.holds(dst, content[:room]) {
						t.Errorf("from %s to %d bytes of %s, posted first %t: the message is damaged", from, room, to, postedFirst)
					}
				}
			}
		}
	}
}

func TestACarriedMessageCanBeRetracted(t *testing.T) {
	j := withoutCredit(t, options{})
	s := j.send(1, source(short))
	j.settle()
	j.to.DrainAll()
	if !j.cancel(j.from, s) {
		t.Fatal("the send was not undone")
	}
	if r := j.recv(1, space(short)); r.Done() {
		t.Error("the message has been received all the same")
	}
	if carried := locked(j.from, func() int { return j.from.peer(j.receiver).carried }); carried != 0 {
		t.Errorf("%d bytes still count as carried", carried)
	}
}

func TestNoMoreIsCarriedThanTheLimit(t *testing.T) {
	j := withoutCredit(t, options{})
	locked(j.from, func() bool { j.from.peer(j.receiver).carried = carriedLimit - short; return true })
	first, second := j.send(1, source(short)), j.send(2, source(short))
	j.settle()
	j.to.DrainAll()
	fits, next := j.recv(1, space(short)), j.recv(2, space(short))
	if !fits.Done() || next.Done() {
		t.Errorf("the last that fits was carried: %t, and the next: %t", fits.Done(), next.Done())
	}
	j.finish(nil, first, second, fits, next)
}

func TestTheAnswersToABacklogAreWrittenTogether(t *testing.T) {
	const n = 10 * maxControls
	var s spy
	j := withoutCredit(t, options{capacity: 4 << 20, wrap: s.wrap})
	sends := j.sendAll(ascending(n + 1)[1:])
	j.settle()
	j.to.DrainAll()
	resume := j.pauseProgressGoroutines()
	before := s.calls.Load()
	recvs := j.recvAll(0, ascending(n + 1)[1:])
	if calls := s.calls.Load() - before; calls > n/4 {
		t.Errorf("%d receives made %d calls on links", n, calls)
	}
	resume()
	j.finish(nil, append(recvs, sends...)...)
}

// A program may exit without Close once it has received everything.
func TestTheLastReceiveEndsOnlyWhenAllAnswersAreWritten(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		j := withoutCredit(t, options{})
		sends := j.sendAll([]int64{1, 2, 3})
		j.settle()
		j.fabric.Fill(1, 0)
		recvs := j.recvAll(0, []int64{1, 2, 3})
		j.to.Progress()
		if recvs[2].Done() {
			t.Fatal("the last receive is done, and the link has taken no answer")
		}
		if cancelled {
			j.to.Cancel(recvs[2])
			j.finish(nil, recvs...)
		}
		j.fabric.Resume(1, 0)
		j.finish(nil, append(recvs, sends...)...)
	}
}
