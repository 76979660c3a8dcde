// Package linktest holds transports to the contract of package link, and provides Fabric, a transport
// in memory for the tests of higher layers.
//
// A Rank or an End belongs to one goroutine at a time.
package linktest

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// hangLimit turns a wake-up that never comes into a failure.
const hangLimit = time.Minute

// Rank holds real resources for one of two ranks, and receives the events of its transports.
type Rank struct {
	link.Resources
	peer     int
	events   chan event
	listener *netauth.Listener
}

type event struct {
	generation link.Generation
	link       link.Link
	err        error
}

// Connected implements link.Events.
func (r *Rank) Connected(_ int, g link.Generation, l link.Link) { r.report(event{g, l, nil}) }

// ConnectFailed implements link.Events.
func (r *Rank) ConnectFailed(_ int, g link.Generation, err error) { r.report(event{g, nil, err}) }

func (r *Rank) report(e event) {
	r.events <- e
	r.Poller.Wake()
}

// StopListening makes the dials to the rank fail as they do once its process has exited.
func (r *Rank) StopListening() { r.listener.Close() }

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
		r := &Rank{peer: 1 - rank, events: make(chan event, 8), listener: listener}
		r.Resources = link.Resources{Rank: rank, Size: len(ranks), Logger: slog.New(slog.DiscardHandler), Network: networks[rank], Events: r, Poller: poller}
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
	Generation link.Generation // of the latest link, or failure to make one
	Transport  link.Transport
	rank       *Rank
	traits     link.Traits
	closed     bool
}

// Open opens a transport for the rank. The test's cleanup closes it and its link.
func (r *Rank) Open(t testing.TB, p link.Provider) *End {
	e := &End{Transport: must(p.Open(r.Resources))(t), rank: r, traits: p.Traits()}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

// Connected returns the two ends of a link that the first rank has asked for.
func Connected(t testing.TB, ranks [2]*Rank, p link.Provider) (a, b *End) {
	a, b = ranks[0].Open(t, p), ranks[1].Open(t, p)
	if err := a.Dial(0); err != nil {
		t.Fatal(err)
	}
	b.Accept(t)
	return a, b
}

// Dial asks for the link of a generation, and waits for the outcome. A new link replaces the present one.
func (e *End) Dial(g link.Generation) error {
	l, err := e.Transport.Connect(e.rank.peer, g)
	if l == nil && err == nil {
		return e.Await()
	}
	return e.take(event{g, l, err})
}

// Await waits for the next event, and returns its error. A new link replaces the present one.
func (e *End) Await() error {
	select {
	case got := <-e.rank.events:
		return e.take(got)
	case <-time.After(hangLimit):
		return errors.New("the transport has reported neither a link nor an error")
	}
}

func (e *End) take(got event) error {
	closeErr := e.CloseLink()
	e.Link, e.Generation = got.link, got.generation
	return errors.Join(got.err, closeErr)
}

// Connect is Dial for a link that must be made.
func (e *End) Connect(t testing.TB, g link.Generation) {
	t.Helper()
	if err := e.Dial(g); err != nil {
		t.Error(err)
	}
}

// Accept sleeps until the other rank has asked for a link.
func (e *End) Accept(t testing.TB) {
	for len(e.rank.events) == 0 {
		if len(e.Transport.Incoming(nil)) > 0 && e.Link == nil {
			e.Connect(t, e.Generation)
			return
		}
		e.Transport.Watch()
		if !e.sleep(t) {
			return
		}
	}
	if err := e.Await(); err != nil {
		t.Error(err)
	}
}

func (e *End) sleep(t testing.TB) (woken bool) {
	start := time.Now()
	e.rank.Poller.Sleep(backoff.For(hangLimit))
	e.Transport.Unwatch()
	if time.Since(start) >= hangLimit {
		t.Error("a sleeping rank was not woken")
		return false
	}
	return true
}

// CloseLink closes the link, if there is one, and leaves the transport open.
func (e *End) CloseLink() error {
	l := e.Link
	if l == nil {
		return nil
	}
	e.Link = nil
	return l.Close()
}

// Close closes the transport and then the link.
func (e *End) Close() error {
	if e.closed {
		return nil
	}
	e.closed = true
	return errors.Join(e.Transport.Close(), e.CloseLink())
}
