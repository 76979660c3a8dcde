package linktest

import (
	"bytes"
	"io"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// Fabric is a transport between ranks in one process, whose links a test can delay, cut and fill. All
// ranks open the same Fabric. Its methods may run concurrently.
type Fabric struct {
	mu       sync.Mutex
	capacity int
	random   *rand.Rand // nil unless reads and writes are of random length
	streams  map[[2]int]*stream
	ranks    map[int]*fabricRank
}

// stream is one direction of a link.
type stream struct {
	bytes.Buffer
	capacity int
	delayed  bool
	closed   bool // by its writer
	cut      bool
}

// NewFabric returns a fabric in which each direction of a link holds capacity bytes.
func NewFabric(capacity int) *Fabric {
	return &Fabric{capacity: capacity, streams: map[[2]int]*stream{}, ranks: map[int]*fabricRank{}}
}

// Fragment makes every later read and write move a random part of what it could.
func (f *Fabric) Fragment(seed uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.random = rand.New(rand.NewPCG(seed, 0))
}

// Delay keeps what one rank writes from reaching another until Resume.
func (f *Fabric) Delay(from, to int) { f.change(from, to, func(s *stream) { s.delayed = true }) }

// Resume undoes Delay and Fill.
func (f *Fabric) Resume(from, to int) {
	f.change(from, to, func(s *stream) { s.delayed, s.capacity = false, f.capacity })
}

// Fill makes the link from one rank to another take no more bytes until Resume.
func (f *Fabric) Fill(from, to int) { f.change(from, to, func(s *stream) { s.capacity = 0 }) }

// Cut resets the link between two ranks. What is on its way is lost.
func (f *Fabric) Cut(a, b int) {
	f.change(a, b, func(s *stream) { s.cut = true })
	f.change(b, a, func(s *stream) { s.cut = true })
}

// InjectAndClose has bytes arrive as if one rank had written them to another, and then ends the stream.
func (f *Fabric) InjectAndClose(from, to int, b []byte) {
	f.change(from, to, func(s *stream) {
		s.Write(b)
		s.closed = true
	})
}

// change calls edit on one direction of a link, and wakes the ranks at both ends.
func (f *Fabric) change(from, to int, edit func(*stream)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit(f.stream(from, to))
	f.rank(from).wake()
	f.rank(to).wake()
}

func (f *Fabric) stream(from, to int) *stream {
	key := [2]int{from, to}
	if f.streams[key] == nil {
		f.streams[key] = &stream{capacity: f.capacity}
	}
	return f.streams[key]
}

func (f *Fabric) rank(rank int) *fabricRank {
	if f.ranks[rank] == nil {
		f.ranks[rank] = &fabricRank{fabric: f, rank: rank}
	}
	return f.ranks[rank]
}

// part returns how many of n bytes one read or write moves.
func (f *Fabric) part(n int) int {
	if f.random == nil {
		return n
	}
	return min(n, f.random.IntN(2*f.capacity))
}

// Traits implements link.Provider.
func (f *Fabric) Traits() link.Traits {
	return link.Traits{Name: "fabric", ReadAhead: 32 << 10, DetectsClose: true}
}

// Check implements link.Provider.
func (f *Fabric) Check() error { return nil }

// Open implements link.Provider.
func (f *Fabric) Open(r link.Resources) (link.Transport, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.rank(r.Rank)
	t.poller = r.Poller
	return t, nil
}

// fabricRank is the transport of one rank. The fabric's lock guards it.
type fabricRank struct {
	fabric   *Fabric
	rank     int
	poller   *link.Poller
	watching bool
	incoming []int
}

func (t *fabricRank) wake() {
	if t.watching {
		t.poller.Wake()
	}
}

func (t *fabricRank) Reaches(int) bool { return true }

func (t *fabricRank) Connect(peer int) (link.Link, error) {
	f := t.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	other := f.rank(peer)
	other.incoming = append(other.incoming, t.rank)
	other.wake()
	return &fabricLink{self: t, peer: other, out: f.stream(t.rank, peer), in: f.stream(peer, t.rank)}, nil
}

func (t *fabricRank) Incoming(peers []int) []int {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	peers = append(peers, t.incoming...)
	t.incoming = nil
	return peers
}

func (t *fabricRank) Watch() {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	t.watching = true
	if len(t.incoming) > 0 {
		t.poller.Ready()
	}
}

func (t *fabricRank) Unwatch() {
	t.fabric.mu.Lock()
	defer t.fabric.mu.Unlock()
	t.watching = false
}

func (t *fabricRank) Close() error { return nil }

type fabricLink struct {
	self, peer *fabricRank
	out, in    *stream
}

func (l *fabricLink) Write(head, body []byte) (int, error) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.out.cut || l.in.closed {
		return 0, syscall.EPIPE
	}
	limit := f.part(max(l.out.capacity-l.out.Len(), 0))
	n, _ := l.out.Write(head[:min(len(head), limit)])
	m, _ := l.out.Write(body[:min(len(body), limit-n)])
	if n+m > 0 {
		l.peer.wake()
	}
	return n + m, nil
}

func (l *fabricLink) Read(first, second []byte) (int, error) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case l.in.cut:
		return 0, syscall.ECONNRESET
	case l.in.delayed:
		return 0, nil
	case l.in.closed && l.in.Len() == 0:
		return 0, io.EOF
	}
	b := l.in.Next(f.part(len(first) + len(second)))
	copy(second, b[copy(first, b):])
	if len(b) > 0 {
		l.peer.wake()
	}
	return len(b), nil
}

func (l *fabricLink) Records() link.Records { return nil }

func (l *fabricLink) Watch(write bool) {
	f := l.self.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	l.self.watching = true
	readable := l.in.cut || !l.in.delayed && (l.in.closed || l.in.Len() > 0)
	if readable || write && l.out.Len() < l.out.capacity {
		l.self.poller.Ready()
	}
}

func (l *fabricLink) PeerExited() {
	l.self.fabric.change(l.peer.rank, l.self.rank, func(s *stream) { s.closed = true })
}

func (l *fabricLink) Close(time.Time) error {
	l.self.fabric.change(l.self.rank, l.peer.rank, func(s *stream) { s.closed = true })
	return nil
}
