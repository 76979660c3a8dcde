package p2p_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

const (
	short = 1000
	// long needs a token, and two fragments if either buffer is on a device.
	long = p2p.FragmentSize + 1000
	// headers is more than the headers of any transfer here add up to, and less than a short message.
	headers = 900
	// linkCapacity is small enough that a fragment takes several steps.
	linkCapacity = 400 << 10
	// maxSteps is more than any transfer here needs.
	maxSteps = 50
)

// message holds the bytes that the tests send, and blank those of a buffer that nobody has written.
var message, blank = randomBytes(1), randomBytes(2)

func randomBytes(seed byte) []byte {
	b := make([]byte, long+short)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // it never fails
	return b
}

// memory says where a buffer is.
type memory string

const (
	host    memory = "host"
	device  memory = "device"
	managed memory = "managed" // device memory that cannot be exported
)

// placement says where the receiver is, as the sender sees it.
type placement string

const (
	remote    placement = "another host"
	neighbour placement = "a neighbour"
	self      placement = "itself"
)

// pair is a sender, which is rank 0, and a receiver. They share one emulated device. One goroutine
// drives both, so a transfer takes the same steps every time.
type pair struct {
	t        *testing.T
	fabric   *linktest.Fabric
	device   *offload.Device
	from, to *p2p.Messenger
	receiver int
}

// openDevice returns an emulated device, which stays open until the test ends.
func openDevice(t *testing.T) *offload.Device {
	d, err := emu.Open(0)
	check(t, err)
	t.Cleanup(func() { _ = d.Close() }) // the test may have made it fail
	return offload.Default()
}

func newPair(t *testing.T, where placement) *pair {
	p := &pair{t: t, fabric: linktest.NewFabric(linkCapacity), device: openDevice(t), receiver: 1}
	connect := p2ptest.OnOwnHosts
	switch where {
	case neighbour:
		connect = p2ptest.Neighbours
	case self:
		p.receiver = 0
	}
	ranks := connect(t, 2, p.fabric)
	p.from, p.to = ranks[0].Messenger, ranks[p.receiver].Messenger
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buffer returns a copy of content in some memory.
func (p *pair) buffer(in memory, content []byte) offload.View {
	if in == host {
		return offload.BytesView(bytes.Clone(content))
	}
	kind := driver.DeviceMemory
	if in == managed {
		kind = driver.ManagedMemory
	}
	v, err := p.device.Alloc(kind, len(content))
	check(p.t, err)
	p.t.Cleanup(func() { _ = offload.Free(v) }) // the test may have freed it
	p.write(v, content)
	return v
}

// write fills v with the start of content.
func (p *pair) write(v offload.View, content []byte) {
	check(p.t, offload.Copy(v, offload.BytesView(content[:v.Size()])))
}

// holds reports whether v holds the start of content.
func (p *pair) holds(v offload.View, content []byte) bool {
	got := make([]byte, v.Size())
	check(p.t, offload.Copy(offload.BytesView(got), v))
	return bytes.Equal(got, content[:len(got)])
}

// send starts a send. The result can be detached, but is not yet.
func (p *pair) send(v offload.View) *p2p.Detached {
	s := new(p2p.Detached)
	s.Peer = p.receiver
	s.Send(p.from, v)
	return s
}

// recv starts a receive. The result can be detached, but is not yet.
func (p *pair) recv(v offload.View) *p2p.Detached {
	r := new(p2p.Detached)
	r.Recv(p.to, v)
	return r
}

// run lets the sender and the receiver take turns for some steps, and reports whether both transfers
// have ended.
func (p *pair) run(steps int, s, r *p2p.Detached) bool {
	sent, received := false, false
	for step := 0; step < steps && (!sent || !received); step++ {
		if step%2 == 0 {
			p.to.Progress()
			received = r.Advance()
		} else {
			p.from.Progress()
			sent = s.Advance()
		}
	}
	return sent && received
}

// finish runs two transfers, which must succeed and leave no loan open.
func (p *pair) finish(s, r *p2p.Detached) {
	p.t.Helper()
	if !p.run(maxSteps, s, r) {
		p.t.Fatal("the transfers have not ended")
	}
	p.checkSucceeded(s, r)
	p.checkNoLoans()
}

func (p *pair) checkSucceeded(transfers ...*p2p.Detached) {
	p.t.Helper()
	for _, d := range transfers {
		check(p.t, d.Err)
		check(p.t, d.DeviceErr)
	}
}

func (p *pair) checkNoLoans() {
	p.t.Helper()
	if open := p.from.OpenLoans(); open != 0 {
		p.t.Errorf("%d loans are still open", open)
	}
}
