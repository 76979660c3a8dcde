// Package p2p sends messages between ranks, from and to any kind of memory.
//
// A short message is sent eagerly, against credit that bounds the receiver's unexpected queue. Any other
// uses the rendezvous: the sender sends an RTS, which may carry a short message or lend its buffer to a
// neighbour. The receiver copies from there, or asks for the bytes by a CTS. Device memory that is not lent
// passes through one bounded staging pipeline.
//
// The work for a message does not depend on how many others are outstanding. It is done by one of the
// goroutines that wait, or by the progress goroutine if none does. A request's buffer belongs to the
// Endpoint until the request is done. All methods may run concurrently, and also after Close.
package p2p

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// A rank grants its peers totalCredit between them, but each of them at least leastCredit.
const totalCredit, leastCredit = 4 << 20, 64 << 10

// Neighbours is what an Endpoint needs to know of the ranks that share its memory.
type Neighbours interface {
	// Leases returns the leases that a neighbour or the rank itself grants, and nil for other ranks.
	Leases(rank int) *shmem.Leases
	// Alive reports whether a neighbour has neither closed nor died.
	Alive(rank int) bool
	// Reclaimed reports whether the shared memory of a neighbour has been given back after its death.
	Reclaimed(rank int) bool
}

// Exporter makes a rank's device memory available to its neighbours.
type Exporter interface {
	// Export names v to the neighbours, and reports whether the driver allows that.
	Export(v offload.View) (offload.Ref, bool)
}

// Config is what an endpoint is made from.
type Config struct {
	Rank, Size int
	// Providers are in order of preference: a peer is reached by the first that can. Between
	// them they must reach every rank, this one included.
	Providers []link.Provider
	// Access returns the memory and the network for the provider with an index. It may be nil if no
	// provider needs them.
	Access     func(provider int) (link.Memory, link.Network)
	Neighbours Neighbours
	Segment    *shmem.Segment // nil if the rank has no shared memory
	Logger     *slog.Logger   // for the transports; it may be nil
}

// Endpoint is one rank's end of all its links.
type Endpoint struct {
	// Exporter is set before the first message of device memory is sent.
	Exporter Exporter
	Imports  offload.Imports // the mappings of neighbours' device memory
	Waited   backoff.Counter // how long the rank's calls have waited

	rank        int
	creditLimit int          // for each peer
	transports  []*transport // in order of preference
	neighbours  Neighbours
	segment     *shmem.Segment

	mu      sync.Mutex
	posters atomic.Int32 // goroutines that wait for mu and have work to do

	peers          []*peer // by rank; nil until used
	known          []*peer // those that are not nil
	contexts       map[uint64]*Context
	closedContexts map[uint64]bool // whether each was broken
	free           freeList
	flushing       bool // the rank is leaving, and sends nothing new
	closing        bool // no context is made any more
	silent         bool // the rank leaves as if it had died
	closed         bool
	closeOnce      sync.Once
	counts         Counts

	polls
	loans
	pipeline
	waiters    waiters
	background background
}

// transport is an open transport.
type transport struct {
	link.Transport
	link.Traits
}

// Open opens the transports of a rank, and returns its endpoint. Links are made on first use.
func Open(cfg Config) (*Endpoint, error) {
	poller, err := link.NewPoller()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{
		rank: cfg.Rank, creditLimit: max(totalCredit/max(cfg.Size-1, 1), leastCredit), neighbours: cfg.Neighbours, segment: cfg.Segment,
		peers: make([]*peer, cfg.Size), contexts: map[uint64]*Context{}, closedContexts: map[uint64]bool{},
	}
	e.poller, e.background.wake = poller, make(chan struct{}, 1)
	resources := link.Resources{Rank: cfg.Rank, Size: cfg.Size, Logger: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), Events: (*events)(e), Poller: poller}
	e.lock() // a peer may connect as soon as one transport is open
	for i, p := range cfg.Providers {
		if cfg.Access != nil {
			resources.Memory, resources.Network = cfg.Access(i)
		}
		var t link.Transport
		if t, err = p.Open(resources); err != nil {
			break
		}
		e.transports = append(e.transports, &transport{t, p.Traits()})
	}
	e.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// lock takes mu ahead of the goroutines that only poll.
func (e *Endpoint) lock() {
	if !e.mu.TryLock() {
		e.posters.Add(1)
		e.mu.Lock()
		e.posters.Add(-1)
	}
}

// transportTo returns the index of the transport that links this rank to another.
func (e *Endpoint) transportTo(rank int) int {
	return slices.IndexFunc(e.transports, func(t *transport) bool { return t.Reaches(rank) })
}

// TransportName names the least preferred transport that this rank needs to reach the others
// among some ranks.
func (e *Endpoint) TransportName(ranks ...int) string {
	last := 0
	for _, rank := range ranks {
		if rank != e.rank {
			last = max(last, e.transportTo(rank))
		}
	}
	return e.transports[last].Name
}
