package p2p

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/test/seed"
)

// cancel cancels a request, and awaits it. It reports whether the request has been undone.
func (j *job) cancel(e *Endpoint, r *Request) (undone bool) {
	j.t.Helper()
	if _, done := e.Cancel(r); done && !r.Done() {
		j.t.Fatal("Cancel says that a request is done, and it is not")
	}
	j.until("a cancelled request", func() bool {
		for _, e := range j.endpoints {
			e.DrainAll()
		}
		return r.Done()
	})
	if r.Err != nil && !errors.Is(r.Err, ErrCancelled) {
		j.t.Fatalf("a cancelled request has the error %v", r.Err)
	}
	return r.Err != nil
}

func TestACancelledSendIsWholeOrUndone(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		undone := m.cancel(m.from, m.s)
		m.write(m.src, blank)
		if undone {
			m.t.Error("the send was undone although its receive was posted before the retraction could arrive")
		}
		m.finish(nil, m.r)
		if !m.holds(m.dst, content) {
			m.t.Error("the receiver got bytes that were written after the send had ended")
		}
		m.checkUsable()
	})
}

func TestACancelledReceiveIsWholeOrUndone(t *testing.T) {
	atEveryStep(t, func(m underWay) {
		if m.cancel(m.to, m.r) {
			m.settle()
			if !m.holds(m.dst, blank) {
				m.t.Error("a receive that was undone has written its buffer")
			}
			m.finish(nil, m.recv(0, m.dst))
		}
		m.finish(nil, m.s)
		if !m.holds(m.dst, content) {
			m.t.Error("the message is damaged")
		}
		m.checkUsable()
	})
}

func TestASendThatHasNoReceiveIsRetracted(t *testing.T) {
	for _, route := range routes {
		if route.size <= maxEager && (route.where == remote || route.src == shared) {
			continue // it does not wait for its receive
		}
		t.Run(route.String(), func(t *testing.T) {
			j := newPair(t, route.where)
			src := j.buffer(route.src, content[:route.size])
			for _, arrived := range []bool{false, true} {
				s := j.send(0, src)
				if arrived {
					j.settle()
				}
				if peer, done := j.from.Cancel(s); done || peer != j.receiver {
					t.Errorf("Cancel returns %d, %t, want to wait for the receiver", peer, done)
				}
				if !j.cancel(j.from, s) || len(slices.Collect(j.in.Unmatched)) > 0 {
					t.Error("the message is still there")
				}
				j.checkReleased()
			}
			j.transfer(src.Range(0, 1), j.buffer(route.dst, blank[:short]), short, false)
		})
	}
}

func TestRequestsThatHaveNotBegunAreUndoneAtOnce(t *testing.T) {
	j := newPair(t, neighbour)
	j.fabric.Fill(0, 1)
	first := j.send(0, source(1))
	for i, r := range []*Request{
		j.send(0, source(short)), j.send(0, source(long)), j.send(0, j.buffer(shared, content[:lendFrom])), j.send(0, j.buffer(device, content[:1])),
		recv(j.out, 1, 0, space(1)), recv(j.out, match.AnyPeer, match.AnyTag, space(1)), probe(j.out, 1, 0), probe(j.out, match.AnyPeer, 0),
	} {
		if _, done := j.from.Cancel(r); !done || !r.Done() || !errors.Is(r.Err, ErrCancelled) {
			t.Errorf("request %d is done: %t, with the error %v", i, done, r.Err)
		}
	}
	j.fabric.Resume(0, 1)
	j.finish(nil, first, send(j.in, 0, 0, source(2)))
	j.settle()
	if sent, received := slices.Collect(j.in.Unmatched), slices.Collect(j.out.Unmatched); len(sent) != 1 || len(received) != 1 {
		t.Errorf("the unexpected messages are %v and %v, want one at each rank", sent, received)
	}
	j.checkReleased()
}

func TestAnEagerSendThatHasBegunIsCompletedFromACopy(t *testing.T) {
	j := newJob(t, options{capacity: short})
	src, dst := j.buffer(host, content[:10*short]), space(10*short)
	s := j.send(0, src)
	if _, done := j.from.Cancel(s); !done || s.Err != nil {
		t.Fatalf("the send is done: %t, with the error %v", done, s.Err)
	}
	j.write(src, blank)
	r := j.recv(0, dst)
	eventually(t, "the sender's progress goroutine to write the rest", func() bool { j.to.Progress(); return r.Done() })
	if r.Err != nil || !j.holds(dst, content) {
		t.Errorf("the message is damaged, or has the error %v", r.Err)
	}
}

// All messages have one tag. So the sends and the receives that are not undone must pair off in order.
func TestRandomCancellationsLeaveEveryMessageWholeOrUndone(t *testing.T) {
	const most = maxEager + short
	sizes := []int{0, 1, short, lendFrom, 40 << 10, most}
	type transfer struct {
		*Request
		buffer offload.View
		bytes  []byte // what a send's buffer held
	}
	openDevice(t)
	for round := range uint64(18) {
		random := rand.New(rand.NewPCG(seed.Fresh(t), round))
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			where := []placement{remote, neighbour, self}[round%3]
			j := newJob(t, options{where: where, size: []int{2, largeJob}[round%2], capacity: 5000 + random.IntN(100_000)})
			j.fabric.Fragment(random.Uint64())
			kinds := []memory{host, device, managed, shared}
			if where != neighbour {
				kinds = kinds[:3]
			}
			var sends, recvs []*transfer
			overwriteSent := func() {
				for _, s := range sends {
					if s.Done() && s.buffer.Size() > 0 {
						j.write(s.buffer, blank)
						s.buffer = offload.View{}
					}
				}
			}
			for range 50 {
				switch random.IntN(7) {
				case 0, 1:
					b := content[random.IntN(short):][:most]
					size := sizes[random.IntN(len(sizes))]
					v := j.buffer(kinds[random.IntN(len(kinds))], b[:size+1]).Range(0, size)
					sends = append(sends, &transfer{j.send(0, v), v, b[:size]})
				case 2, 3:
					v := j.buffer(kinds[random.IntN(3)], blank[:1+sizes[random.IntN(len(sizes))]])
					recvs = append(recvs, &transfer{Request: j.recv(0, v), buffer: v})
				case 4, 5:
					if n := len(sends); n > 0 {
						j.from.Cancel(sends[n-1-random.IntN(min(n, 3))].Request)
					}
				default:
					if n := len(recvs); n > 0 {
						j.to.Cancel(recvs[n-1-random.IntN(min(n, 3))].Request)
					}
				}
				for range random.IntN(4) {
					j.endpoints[random.IntN(2)].Progress()
					overwriteSent()
				}
			}
			sends = slices.DeleteFunc(sends, func(s *transfer) bool { return j.cancel(j.from, s.Request) })
			overwriteSent()
			recvs = slices.DeleteFunc(recvs, func(r *transfer) bool {
				undone := j.cancel(j.to, r.Request)
				if undone && !j.holds(r.buffer, blank) {
					t.Error("a receive that was undone has written its buffer")
				}
				return undone
			})
			for len(recvs) < len(sends) {
				v := space(most)
				recvs = append(recvs, &transfer{Request: j.recv(0, v), buffer: v})
			}
			if len(recvs) > len(sends) {
				t.Fatalf("%d receives got the %d messages that were sent", len(recvs), len(sends))
			}
			for i, r := range recvs {
				j.finish(nil, r.Request)
				if want := sends[i].bytes; r.Size != len(want) || !j.holds(r.buffer.Range(0, min(r.Size, r.buffer.Size())), want) {
					t.Errorf("message %d, of %d bytes, is damaged or has %d", i, len(want), r.Size)
				}
			}
			j.checkUsable()
			if left := slices.Collect(j.in.Unmatched); len(left) > 0 {
				t.Errorf("the messages %v were undone, and have arrived", left)
			}
			j.checkReleased()
		})
	}
}
