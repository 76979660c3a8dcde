package p2p_test

import (
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
)

// cost is what one message has moved.
type cost struct {
	up, down, within int64 // bytes that the device copied
	payload          bool  // the link carried more than headers
	token            bool
}

// measure sends a message on a route, and returns its cost.
func measure(p *pair, route route) cost {
	src, dst := p.buffer(route.src, message[:route.size]), p.buffer(route.dst, blank[:route.size])
	before := p.device.Counters()
	s, r := p.send(src), p.recv(dst)
	p.finish(s, r)
	after := p.device.Counters()
	if !p.holds(dst, message) {
		p.t.Error("the message is damaged")
	}
	return cost{
		up: after.Up - before.Up, down: after.Down - before.Down, within: after.Within - before.Within,
		payload: p.from.Endpoint.Traffic()[0].Sent > headers, token: r.Token != 0,
	}
}

func TestEachRouteMovesTheBytesAsFewTimesAsItCan(t *testing.T) {
	for _, c := range []struct {
		name string
		route
		want cost
	}{
		{"a neighbour copies a short loan", route{neighbour, device, device, short}, cost{within: short, token: true}},
		{"a neighbour copies a long loan", route{neighbour, device, device, long}, cost{within: long, token: true}},
		{"a neighbour copies a loan to its host memory", route{neighbour, device, host, long}, cost{down: long, token: true}},
		{"a rank lends even managed memory to itself", route{self, managed, device, long}, cost{within: long, token: true}},
		{"managed memory goes through lent fragments", route{neighbour, managed, device, long}, cost{within: 2 * long, token: true}},
		{"fragments for host memory are not lent", route{neighbour, managed, host, long}, cost{down: long, payload: true, token: true}},
		{"a short host message has no token", route{remote, host, host, p2p.MaxPlain}, cost{payload: true}},
		{"a short device message to another host has no token", route{remote, device, device, short}, cost{up: short, down: short, payload: true}},
		{"a long device message to another host is staged once", route{remote, device, device, long}, cost{up: long, down: long, payload: true, token: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := measure(newPair(t, c.where), c.route); got != c.want {
				t.Errorf("the cost is %+v, want %+v", got, c.want)
			}
		})
	}
}

// Every fragment here is short enough to be eager, so the sender writes one frame for the token and
// one for each fragment.
func TestOnlyDeviceMemoryIsCutIntoFragments(t *testing.T) {
	for dst, fragments := range map[memory]uint64{host: 1, device: 2} {
		p := newPair(t, remote)
		measure(p, route{remote, host, dst, long})
		if frames := p.from.Endpoint.FramesSent(p.receiver); frames != 1+fragments {
			t.Errorf("a message to %s memory took %d frames, want a token and %d fragments", dst, frames, fragments)
		}
	}
}

func TestAnUnstagedHostMessageOfAnyLengthHasNoToken(t *testing.T) {
	p := newPair(t, remote)
	dst, staging := p.buffer(device, blank[:long]), p.buffer(host, blank[:long])
	s, r := new(p2p.Detached), new(p2p.Detached)
	s.Peer = p.receiver
	s.SendUnstaged(p.from, p.buffer(host, message[:long]))
	r.RecvVia(p.to, dst, staging)
	p.finish(s, r)
	if r.Token != 0 || !p.holds(staging, message) || !p.holds(dst, blank) {
		t.Errorf("the token is %d, or the message has not stayed in the host memory", r.Token)
	}
}

func TestALentAllocationStaysMappedUntilItIsFreed(t *testing.T) {
	p := newPair(t, neighbour)
	src, dst := p.buffer(device, message[:2*short]), p.buffer(device, blank[:short])
	for _, offset := range []int{0, short} {
		p.finish(p.send(src.Range(offset, short)), p.recv(dst))
		if mapped := p.to.Imports.Len(); mapped != 1 || !p.holds(dst, message[offset:]) {
			t.Errorf("%d allocations are mapped, or the bytes are not those from offset %d", mapped, offset)
		}
	}
	check(t, offload.Free(src))
	if mapped := p.to.Imports.Len(); mapped != 0 {
		t.Errorf("%d allocations are still mapped", mapped)
	}
}

func TestAHostTransferThatIsUsedAgainAllocatesNothing(t *testing.T) {
	for _, size := range []int{short, p2p.MaxPlain + 1} {
		p := newPair(t, remote)
		src, dst := p.buffer(host, message[:size]), p.buffer(host, blank[:size])
		s, r := p.send(src), p.recv(dst)
		p.finish(s, r)
		allocations := testing.AllocsPerRun(20, func() {
			s.Send(p.from, src)
			r.Recv(p.to, dst)
			if !p.run(maxSteps, s, r) {
				t.Fatal("the transfers have not ended")
			}
		})
		if allocations != 0 {
			t.Errorf("a message of %d bytes makes %v allocations", size, allocations)
		}
	}
}
