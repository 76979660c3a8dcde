// Package linktest holds transports to the contract of package link, and provides Fabric, a transport
// in memory for the tests of higher layers.
//
// A Rank or an End belongs to one goroutine at a time.
package linktest

import (
	"context"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
)

// hangLimit turns a wake-up that never comes into a failure.
const hangLimit = time.Minute

// Rank holds real resources for one of two ranks, and receives the events of its transports.
type Rank struct {
	link.Resources
	peer   int
	events chan event
}

type event struct {
	link link.Link
	err  error
}

// Connected implements link.Events.
func (r *Rank) Connected(_ int, l link.Link) { r.report(event{link: l}) }

// ConnectFailed implements link.Events.
func (r *Rank) ConnectFailed(_ int, err error) { r.report(event{err: err}) }

func (r *Rank) report(e event) {
	r.events <- e
	r.Poller.Wake()
}

// TwoRanks returns ranks 0 and 1 of a job on loopback, which share memory if the system has any.
func TwoRanks(t testing.TB, useTLS bool) (ranks [2]*Rank) {
	secret := netauth.NewSecret()
	var networks [2]*loopback
	for rank := range ranks {
		listener := must(netauth.Binding{}.ListenLoopback())(t)
		poller := must(link.NewPoller())(t)
		t.Cleanup(func() {
			listener.Close()
			poller.Close()
		})
		networks[rank] = &loopback{rank: rank, secret: secret, tls: useTLS, listener: listener, all: &networks}
		r := &Rank{peer: 1 - rank, events: make(chan event, 2)}
		r.Resources = link.Resources{Rank: rank, Network: networks[rank], Events: r, Poller: poller}
		ranks[rank] = r
	}
	if shmem.Locality() != "" {
		for rank, s := range Segments(t, len(ranks)) {
			ranks[rank].Memory = segment{s}
		}
	}
	return ranks
}

// Segments returns a handle on one new segment for each of some ranks. It skips the test on a system
// without shared memory.
func Segments(t testing.TB, ranks int) []*shmem.Segment {
	if shmem.Locality() == "" {
		t.Skip("needs shared memory")
	}
	file := must(shmem.Create(ranks))(t)
	defer file.Close()
	segments := make([]*shmem.Segment, ranks)
	for rank := range segments {
		own := os.NewFile(uintptr(must(unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0))(t)), file.Name())
		segments[rank] = must(shmem.Open(own, rank, ranks, shmem.WorldSlotSize))(t)
		t.Cleanup(func() { segments[rank].Close() })
	}
	return segments
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

type segment struct{ *shmem.Segment }

func (segment) LocalRanks() []int                        { return []int{0, 1} }
func (segment) IsNeighbour(int) bool                     { return true }
func (s segment) Map(offset, size int64) ([]byte, error) { return s.MapLinks(offset, size) }

type loopback struct {
	rank     int
	secret   netauth.Secret
	tls      bool
	listener *netauth.Listener
	all      *[2]*loopback
}

func (n *loopback) Dial(ctx context.Context, peer int) (net.Conn, error) {
	target := netauth.Target{Addrs: []netip.AddrPort{n.all[peer].listener.Local}, TLS: n.tls}
	return netauth.Dial(ctx, target, n.secret, netauth.Hello{From: int32(n.rank), To: int32(peer)})
}

func (n *loopback) Listen(accept func(int, net.Conn)) {
	go netauth.Serve(n.listener, n.secret, int32(n.rank), func(c net.Conn, hello netauth.Hello) {
		defer c.Close()
		accept(int(hello.From), c)
	})
}

// End is one rank's transport, and its link to the other rank once there is one.
type End struct {
	link.Link
	Transport link.Transport
	rank      *Rank
	traits    link.Traits
	closed    bool
}

// Open opens a transport for the rank. The test's cleanup closes it and its link.
func (r *Rank) Open(t testing.TB, p link.Provider) *End {
	e := &End{Transport: must(p.Open(r.Resources))(t), rank: r, traits: p.Traits()}
	t.Cleanup(func() { _ = e.Close(time.Now()) }) // what a test has left unread does not matter
	return e
}

// Connected returns the two ends of a link that the first rank has asked for.
func Connected(t testing.TB, ranks [2]*Rank, p link.Provider) (a, b *End) {
	a, b = ranks[0].Open(t, p), ranks[1].Open(t, p)
	a.connect(t)
	b.accept(t)
	return a, b
}

// connect asks for the link, and waits for it.
func (e *End) connect(t testing.TB) {
	l, err := e.Transport.Connect(e.rank.peer)
	if l == nil && err == nil {
		got := <-e.rank.events
		l, err = got.link, got.err
	}
	if err != nil {
		t.Error(err)
	}
	e.Link = l
}

// accept sleeps until the other rank has asked for the link.
func (e *End) accept(t testing.TB) {
	for len(e.rank.events) == 0 {
		if len(e.Transport.Incoming(nil)) > 0 {
			e.connect(t)
			return
		}
		e.Transport.Watch()
		e.sleep(t)
	}
	got := <-e.rank.events
	if got.err != nil {
		t.Error(got.err)
	}
	e.Link = got.link
}

func (e *End) sleep(t testing.TB) {
	start := time.Now()
	e.rank.Poller.Sleep(hangLimit)
	e.Transport.Unwatch()
	if time.Since(start) >= hangLimit {
		t.Error("a sleeping rank was not woken")
	}
}

// Close closes the transport and then the link, in the order in which an endpoint does.
func (e *End) Close(deadline time.Time) (err error) {
	if e.closed {
		return nil
	}
	e.closed = true
	if err = e.Transport.Close(); err == nil && e.Link != nil {
		err = e.Link.Close(deadline)
	}
	return err
}
