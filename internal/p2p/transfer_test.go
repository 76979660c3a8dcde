package p2p

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/test/seed"
)

// transfer sends src to the start of dst, and checks that exactly the bytes that fit have been written. The
// message is unexpected if early is set.
func (j *job) transfer(src, dst offload.View, room int, early bool) {
	j.t.Helper()
	s := j.send(0, src)
	if early {
		j.settle()
	}
	r := j.recv(0, dst.Range(0, room))
	j.finish(nil, s, r)
	n := min(src.Size(), room)
	after := dst.Range(n, min(short, dst.Size()-n))
	if r.Size != src.Size() || !j.holds(dst.Range(0, n), content) || !j.holds(after, blank[n:]) {
		j.t.Errorf("a buffer of %d bytes got the wrong bytes of %d, or the size %d is reported (unexpected: %t)", room, src.Size(), r.Size, early)
	}
	j.write(dst.Range(0, n), blank)
}

func TestHostMessagesArriveAtEveryBoundarySize(t *testing.T) {
	for name, o := range map[string]options{
		"fabric": {}, "least credit": {size: largeJob}, "rings": {rings: true}, "self": {where: self}, "own ring": {where: self, rings: true},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, o)
			dst := j.buffer(host, blank[:2*maxData+short])
			readAhead := j.to.transports[0].ReadAhead
			for _, limit := range []int{1, shortHeader, readAhead, loanHeader + readAhead - shortHeader, 16<<10 - 8 - shortHeader,
				leastCredit/2 - eagerOverhead, maxEager, maxData, 2 * maxData} {
				for size := limit - 1; size <= limit+1; size++ {
					for _, early := range []bool{false, true} {
						j.transfer(source(size), dst, dst.Size(), early)
						j.transfer(source(size), dst, size/2, early)
					}
				}
			}
			j.checkReleased()
		})
	}
}

func TestAShorterBufferGetsTheStartOfTheMessage(t *testing.T) {
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			j := newPair(t, route.where)
			src, dst := j.buffer(route.src, content[:route.size]), j.buffer(route.dst, blank[:route.size])
			for _, room := range []int{0, 7, route.size - 1} {
				j.transfer(src, dst, room, false)
				j.transfer(src, dst, room, true)
			}
			j.checkReleased()
		})
	}
}

func TestOnlyLongMessagesWaitForTheirReceive(t *testing.T) {
	for _, c := range []struct {
		name           string
		jobSize, limit int
		tag            int64
	}{
		{"a user's message", 2, maxEager, 0},
		{"a collective's message", 2, totalCredit/4*3 - eagerOverhead, match.CollectiveTag(1, 0)},
		{"the least credit", largeJob, leastCredit/2 - eagerOverhead, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := newJob(t, options{size: c.jobSize})
			over, within := j.send(c.tag, source(c.limit+1)), j.send(c.tag, source(c.limit))
			j.settle()
			if !within.Done() || over.Done() {
				t.Errorf("without a receive, the short send is done: %t, and the long one: %t", within.Done(), over.Done())
			}
			if n := j.out.endpoint.Counts().Rendezvous; n != 1 {
				t.Errorf("%d sends are counted as a rendezvous, want only the long one", n)
			}
		})
	}
}

func TestAReceiveTakesOverAMessageThatIsStillArriving(t *testing.T) {
	const size, capacity = 10_000, 3000
	for _, in := range []memory{host, device} {
		for _, room := range []int{0, capacity / 2, 2 * capacity, size} {
			j := newJob(t, options{capacity: capacity})
			dst := j.buffer(in, blank[:size])
			s := j.send(0, source(size))
			j.to.DrainAll()
			r := j.recv(0, dst.Range(0, room))
			if r.Done() {
				t.Fatal("the receive is done before its message has arrived")
			}
			j.finish(nil, s, r)
			if !j.holds(dst.Range(0, room), content) || !j.holds(dst.Range(room, size-room), blank[room:]) {
				t.Errorf("%d bytes of %s memory hold the wrong ones", room, in)
			}
			j.checkUsable()
		}
	}
}

func TestASendWaitsWhileItsLinkIsFull(t *testing.T) {
	j := newPair(t, remote)
	j.fabric.Fill(0, 1)
	dst := space(4)
	s, r := j.send(0, source(4)), j.recv(0, dst)
	j.settle()
	if s.Done() || r.Done() {
		t.Fatal("a message has gone through a full link")
	}
	j.fabric.Resume(0, 1)
	j.finish(nil, s, r)
	if !j.holds(dst, content) {
		t.Error("the message is damaged")
	}
}

func TestAShortMessageOvertakesTheBytesOfALongOne(t *testing.T) {
	j := newPair(t, remote)
	s, r := j.send(0, source(8*maxData)), j.recv(0, space(8*maxData))
	j.run(2, s, r)
	j.finish(nil, j.send(1, source(1)), j.recv(1, space(1)))
	if s.Done() {
		t.Error("the short message has waited for the long one")
	}
	j.finish(nil, s, r)
}

func TestARequestCanBeUsedAgainOnAnotherRoute(t *testing.T) {
	j := newPair(t, neighbour)
	s, r := &Request{Peer: j.receiver}, new(Request)
	for _, route := range routes {
		dst := j.buffer(route.dst, blank[:route.size])
		j.out.Send(s, j.buffer(route.src, content[:route.size]))
		j.in.Recv(r, dst)
		j.finish(nil, s, r)
		if !j.holds(dst, content) {
			t.Errorf("%v: the message is damaged", route)
		}
	}
}

func TestARequestRefusesABufferThatHasBeenFreed(t *testing.T) {
	j := newPair(t, remote)
	v := j.buffer(device, content[:short])
	check(t, offload.Free(v))
	for _, r := range []*Request{j.send(0, v), j.recv(0, v)} {
		if !r.Done() || !errors.Is(r.Err, offload.ErrFreed) {
			t.Errorf("the request is done: %t, with the error %v", r.Done(), r.Err)
		}
	}
	j.checkUsable()
}

func TestMessagesArriveWholeAndInOrder(t *testing.T) {
	const tags = 3
	sizes := []int{0, 1, 55, 1000, 31 << 10, 33 << 10, maxData + 1}
	for round := range uint64(30) {
		random := rand.New(rand.NewPCG(seed.Fresh(t), round))
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			j := newJob(t, options{size: largeJob, capacity: []int{500, 70_000, 1 << 20}[round%3]})
			j.fabric.Fragment(random.Uint64())
			var sends, recvs [tags][]*Request
			var sent, spaces [tags][]offload.View
			start := func(tag int, sending bool) {
				size := sizes[random.IntN(len(sizes))]
				if !sending {
					v := space(size)
					spaces[tag], recvs[tag] = append(spaces[tag], v), append(recvs[tag], j.recv(int64(tag), v))
					return
				}
				v, s := offload.BytesView(content[random.IntN(short):][:size]), &Request{Peer: 1, Tag: int64(tag)}
				s.Metadata[random.IntN(MetadataSize)] = byte(random.IntN(3))
				j.out.Send(s, v)
				sent[tag], sends[tag] = append(sent[tag], v), append(sends[tag], s)
			}
			for range 12 {
				start(random.IntN(tags), random.IntN(2) == 0)
				for range random.IntN(8) {
					j.endpoints[random.IntN(2)].Progress()
				}
			}
			for tag := range tags {
				for len(sends[tag]) != len(recvs[tag]) {
					start(tag, len(sends[tag]) < len(recvs[tag]))
				}
			}
			for tag := range tags {
				for i, r := range recvs[tag] {
					j.finish(nil, r, sends[tag][i])
					want, got := sent[tag][i], spaces[tag][i]
					if r.Size != want.Size() || r.Metadata != sends[tag][i].Metadata || !j.holds(got.Range(0, min(got.Size(), r.Size)), want.Bytes()) {
						t.Fatalf("message %d of tag %d, of %d bytes, arrived damaged", i, tag, want.Size())
					}
				}
			}
			j.checkReleased()
		})
	}
}
