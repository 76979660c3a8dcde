package tcp

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

// expectText reads from c until a text has come.
func expectText(t *testing.T, c net.Conn, text string) {
	t.Helper()
	check(t, c.SetReadDeadline(time.Now().Add(time.Minute)))
	for got, next := []byte{}, make([]byte, 1); !bytes.HasSuffix(got, []byte(text)); got = append(got, next...) {
		_, err := io.ReadFull(c, next)
		check(t, err)
	}
}

func TestAnEndpointKeepsTheLaterLinkIfAnEarlierOneIsHandedOverAfterIt(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	peer := newScriptedPeer(t, ranks[1])
	e, err := p2p.Open(p2p.Config{
		Rank: 0, Size: 2, Providers: []link.Provider{provider{}}, Neighbours: &topology.Topology{Size: 2, Local: []int{0}},
		Access: func(int) (link.Memory, link.Network) { return nil, ranks[0].Network },
	})
	check(t, err)
	defer func() { check(t, e.Close()) }()
	send := func(text string) {
		e.Context(0).Send(&p2p.Request{Peer: 1}, offload.HostView(unsafe.Pointer(&[]byte(text)[0]), len(text)))
	}

	send("first")
	earlier := peer.expectDial(0)
	later := peer.dial(1, accepted)
	expectText(t, later, "first")
	peer.reply(earlier, accepted)
	check(t, earlier.SetReadDeadline(time.Now().Add(time.Minute)))
	if got, err := io.ReadAll(earlier); len(got) > 0 || err != nil {
		t.Fatalf("the earlier link gave %q and %v, want only its end", got, err)
	}
	send("second")
	expectText(t, later, "second")
}
