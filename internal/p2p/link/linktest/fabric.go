package linktest

import (
	"math/rand/v2"
	"sync"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// Fabric is a transport between ranks in one process, whose links a test can delay, cut and fill. All
// ranks open the same Fabric. Its methods may run concurrently.
//
// Connect returns a link of generation 0 at once, and the peer finds it by Incoming. Later generations and
// all failures arrive by Events, as they do over TCP. A rank that has closed its transport is gone.
//
// Delay, Resume, Fill, Cut and InjectAndClose act on the latest link between two ranks, or on generation 0
// if there has been none. The link of the next generation is not affected.
type Fabric struct {
	mu       sync.Mutex
	capacity int
	random   *rand.Rand // nil unless reads and writes are of random length
	pairs    map[[2]int]*pair
	ranks    map[int]*fabricRank
}

// pair is what two ranks have in common.
type pair struct {
	latest  *connection
	next    link.Generation // the first generation that has neither been made nor failed
	dialErr error
}

// connection is the link of one generation. Its maps are indexed by rank.
type connection struct {
	generation link.Generation
	out        map[int]*stream
	taken      map[int]bool // the rank has its end, or an event with it is on the way
}

func (c *connection) made() bool { return len(c.taken) > 0 }

// NewFabric returns a fabric in which each direction of a link holds capacity bytes.
func NewFabric(capacity int) *Fabric {
	return &Fabric{capacity: capacity, pairs: map[[2]int]*pair{}, ranks: map[int]*fabricRank{}}
}

// Fragment makes every later read and write move a random part of what it could.
func (f *Fabric) Fragment(seed uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.random = rand.New(rand.NewPCG(seed, 0))
}

// Delay keeps what one rank writes from now on from reaching another until Resume. Those bytes are the
// only ones that count as undelivered.
func (f *Fabric) Delay(from, to int) { f.change(from, to, func(s *stream) { s.delayed = true }) }

// Resume undoes Delay and Fill. It does not bring back what a cut has lost.
func (f *Fabric) Resume(from, to int) {
	f.change(from, to, func(s *stream) {
		s.delayed, s.capacity = false, f.capacity
		if !s.cut {
			s.undelivered = 0
		}
	})
}

// Fill makes the link from one rank to another take no more bytes until Resume.
func (f *Fabric) Fill(from, to int) { f.change(from, to, func(s *stream) { s.capacity = 0 }) }

// Cut resets the link between two ranks. The bytes that Delay holds back are lost. The others can still be
// read, and then Read fails with ECONNRESET. Either rank may dial the next generation.
func (f *Fabric) Cut(a, b int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cut(a, b)
}

func (f *Fabric) cut(a, b int) {
	for rank, s := range f.pair(a, b).latest.out {
		s.cut = true
		f.rank(rank).wake()
	}
}

// Kill cuts all links of a rank. From then on a dial to it fails with an error for which
// netauth.PeerIsGone is true, and its own dials fail with ENETDOWN.
func (f *Fabric) Kill(rank int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.rank(rank).gone = true
	for peer := range f.ranks {
		f.cut(rank, peer)
	}
}

// FailDials makes the dials between two ranks fail with err, until it is called again with nil. It leaves
// their present link alone.
func (f *Fabric) FailDials(a, b int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pair(a, b).dialErr = err
}

// Generation returns the generation of the latest link between two ranks, or 0 if there has been none.
func (f *Fabric) Generation(a, b int) link.Generation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.pair(a, b).latest.generation
}

// InjectAndClose has bytes arrive as if one rank had written them to another, and then ends the stream.
func (f *Fabric) InjectAndClose(from, to int, b []byte) {
	f.change(from, to, func(s *stream) {
		s.add(b)
		s.closed = true
	})
}

// change calls edit on one direction of a link, and wakes the ranks at both ends.
func (f *Fabric) change(from, to int, edit func(*stream)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit(f.pair(from, to).latest.out[from])
	f.rank(from).wake()
	f.rank(to).wake()
}

func (f *Fabric) pair(a, b int) *pair {
	key := [2]int{min(a, b), max(a, b)}
	if f.pairs[key] == nil {
		f.pairs[key] = &pair{latest: f.newConnection(a, b, 0)}
	}
	return f.pairs[key]
}

func (f *Fabric) newConnection(a, b int, g link.Generation) *connection {
	out := map[int]*stream{a: {capacity: f.capacity}, b: {capacity: f.capacity}}
	return &connection{generation: g, out: out, taken: map[int]bool{}}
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
	t.poller, t.events = r.Poller, r.Events
	return t, nil
}
