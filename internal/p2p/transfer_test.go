package p2p_test

import (
	"fmt"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/shmem"
)

// route is one way for a message to travel.
type route struct {
	where    placement
	src, dst memory
	size     int
}

func (r route) String() string {
	return fmt.Sprintf("%d bytes from %s to %s memory of %s", r.size, r.src, r.dst, r.where)
}

// routes has one of each way in which a transfer can proceed.
var routes = []route{
	{remote, host, host, short},
	{remote, device, device, short},
	{remote, host, host, long},
	{remote, device, device, long},
	{neighbour, device, device, short},
	{neighbour, managed, device, long},
	{self, device, host, short},
}

func TestAMessageArrivesBetweenAnyTwoKindsOfMemory(t *testing.T) {
	for _, where := range []placement{remote, neighbour, self} {
		t.Run(string(where), func(t *testing.T) {
			p := newPair(t, where)
			for _, from := range []memory{host, device, managed} {
				for _, to := range []memory{host, device} {
					src, dst := p.buffer(from, message[:long]), p.buffer(to, blank[:long])
					for _, size := range []int{0, 1, p2p.MaxPlain, p2p.MaxPlain + 1, long} {
						s, r := p.send(src.Range(0, size)), p.recv(dst)
						p.finish(s, r)
						if r.Size != size || !p.holds(dst.Range(0, size), message) || !p.holds(dst.Range(size, min(short, long-size)), blank[size:]) {
							t.Errorf("%v: got %d bytes, or the wrong ones", route{where, from, to, size}, r.Size)
						}
						p.write(dst.Range(0, size), blank)
					}
				}
			}
		})
	}
}

func TestAShorterBufferGetsTheStartOfTheMessage(t *testing.T) {
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			p := newPair(t, route.where)
			src, dst := p.buffer(route.src, message[:route.size]), p.buffer(route.dst, blank[:route.size])
			for _, size := range []int{0, 7, route.size - 1} {
				s, r := p.send(src), p.recv(dst.Range(0, size))
				p.finish(s, r)
				if r.Size != route.size || !p.holds(dst.Range(0, size), message) || !p.holds(dst.Range(size, route.size-size), blank[size:]) {
					t.Errorf("a buffer of %d bytes has the wrong content, or the wrong length %d is reported", size, r.Size)
				}
			}
		})
	}
}

func TestAProbeReportsTheLengthBehindATokenAndLeavesTheMessage(t *testing.T) {
	p := newPair(t, remote)
	s, probe := p.send(p.buffer(host, message[:long])), new(p2p.Transfer)
	probe.Probe(p.to)
	p.to.Progress()
	if !probe.Advance() || probe.Size != long || s.Advance() {
		t.Fatalf("the probe reports %d bytes, or the send has ended", probe.Size)
	}
	p.finish(s, p.recv(p.buffer(host, blank[:long])))
}

func TestATransferCanBeUsedAgainOnAnotherRoute(t *testing.T) {
	p := newPair(t, neighbour)
	s, r := new(p2p.Detached), new(p2p.Detached)
	s.Peer = p.receiver
	for _, route := range routes {
		dst := p.buffer(route.dst, blank[:route.size])
		s.Send(p.from, p.buffer(route.src, message[:route.size]))
		r.Recv(p.to, dst)
		p.finish(s, r)
		if !p.holds(dst, message) {
			t.Errorf("%v: the message is damaged", route)
		}
	}
}

func TestAMessageArrivesWhenAllLoansAreTaken(t *testing.T) {
	p := newPair(t, neighbour)
	src, dst := p.buffer(device, message[:short]), p.buffer(device, blank[:short])
	var unmatched []*p2p.Transfer
	for range len(shmem.Loans{}) {
		s := new(p2p.Transfer)
		s.Peer, s.Tag = p.receiver, 1
		s.Send(p.from, src)
		unmatched = append(unmatched, s)
	}
	if open := p.from.OpenLoans(); open != len(unmatched) {
		t.Errorf("%d sends have opened %d loans", len(unmatched), open)
	}
	s, r := p.send(src), p.recv(dst)
	if !p.run(maxSteps, s, r) || !p.holds(dst, message) {
		t.Error("the message has not arrived")
	}
	p.checkSucceeded(s, r)
	for _, s := range unmatched {
		s.Cancel()
	}
	p.checkNoLoans()
}

// Copying to memory that has been freed makes the emulated device fail until it is closed.
func TestAnErrorOfTheDeviceIsNotOneOfTheLink(t *testing.T) {
	for _, size := range []int{short, long} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			p := newPair(t, remote)
			dst := p.buffer(device, blank[:size])
			s, r := p.send(p.buffer(host, message[:size])), p.recv(dst)
			check(t, offload.Free(dst))
			p.run(maxSteps, s, r)
			if !r.Advance() || r.Err != nil || r.DeviceErr == nil {
				t.Errorf("the link's error is %v, and the device's %v", r.Err, r.DeviceErr)
			}
			s.Cancel()
		})
	}
}
