// Package link is the contract between message matching and the transports. A transport makes
// links, and a link is a reliable stream of bytes between two ranks. Package linktest holds
// every implementation to this contract.
//
// No method waits unless its comment says so. The caller owns all buffers, and a link does not
// keep one past the call. The caller never makes two calls at once on a transport and its links,
// except that it may call Transport.Reaches at any time.
package link

import (
	"context"
	"io/fs"
	"log/slog"
	"net"
)

// Provider is one kind of transport with its options, before a job has opened it. It does not
// change, and several jobs may open it.
type Provider interface {
	// Traits describes the transport.
	Traits() Traits
	// Check returns an error if an option is not valid.
	Check() error
	// Open returns the transport of one rank. It is called only if Check succeeds, and before it is
	// known which ranks are neighbours, so it must not call Memory.IsNeighbour.
	Open(Resources) (Transport, error)
}

// Traits are the constant properties of a transport.
type Traits struct {
	// Name is the transport's name in settings, routes and metrics.
	Name string
	// Source holds the transport's code, and SharedOptions describes the options that both
	// ends of a link must agree on. Init fails if either differs between ranks.
	Source        fs.FS
	SharedOptions string
	// ReadAhead is how many bytes to read when the length of the next message is unknown.
	// Copying that many should cost about as much as one more Read.
	ReadAhead int
	// DetectsClose says that Read finds out by itself when the peer has closed or died.
	// Otherwise the caller must find that out in another way.
	DetectsClose bool
}

// Resources is what a job offers to a transport. They remain valid until the transport and all
// its links are closed.
type Resources struct {
	Rank    int
	Size    int // the number of ranks in the job
	Logger  *slog.Logger
	Memory  Memory // nil if the rank has no neighbours
	Network Network
	Events  Events
	Poller  *Poller
}

// Memory is memory that a rank shares with its neighbours. Each transport has a range of its own.
type Memory interface {
	// LocalRanks returns the ranks of this host in ascending order.
	LocalRanks() []int
	// IsNeighbour reports whether a rank, which may be this one, has the same memory.
	IsNeighbour(rank int) bool
	// Map maps a range of the memory, which is zero at first. The offset is a multiple of the
	// page size, and below 2⁵⁸. The transport unmaps the range.
	Map(offset, size int64) ([]byte, error)
}

// Network makes connections on which both ranks have proved the job's secret. They lead to the same
// transport on the peer.
type Network interface {
	// Dial connects to a peer's transport. It waits.
	Dial(ctx context.Context, peer int) (net.Conn, error)
	// Listen has accept called, on a goroutine of its own, for each connection that a peer
	// dials. The connection is closed when accept returns.
	Listen(accept func(peer int, c net.Conn))
}

// Generation numbers the successive links between two ranks, from 0. A rank asks for the next one when
// a link has failed, or could not be made.
type Generation uint32

// Events receives the links that a transport makes in the background. A transport calls it from
// its own goroutines, and never from within one of its methods.
type Events interface {
	// Connected hands over the one link of a generation. It replaces those of earlier generations.
	Connected(peer int, g Generation, l Link)
	// ConnectFailed says that there will be no link of a generation.
	ConnectFailed(peer int, g Generation, err error)
}

// Transport makes the links of one rank. Two ranks have at most one link of each generation, and
// either may ask for it, also at the same moment. A rank learns of a link that its peer has asked for
// either by Events.Connected or from Incoming.
type Transport interface {
	// Reaches reports whether the transport can link this rank to a peer, which may be the rank
	// itself. Both ranks get the same answer, and it never changes.
	Reaches(peer int) bool
	// Connect is called at most once for each peer and generation. If it returns neither a link nor
	// an error, Events gets one of the two, for this generation or a later one. A transport whose
	// links cannot fail while both ranks live may ignore the generation.
	Connect(peer int, g Generation) (Link, error)
	// Incoming appends the peers that have connected since its last call, and for which Connect
	// would return the link at once.
	Incoming(peers []int) []int
	// Watch makes the poller's next Sleep return when Incoming would find a peer.
	Watch()
	// Unwatch is called after every Sleep. It undoes the Watch of the transport and its links.
	Unwatch()
	// Close waits for the transport's goroutines. Afterwards its links may only be closed.
	Close() error
}

// Link is a stream of bytes to and from one peer.
type Link interface {
	// Write sends as much of head and then body as there is room for, which may be nothing.
	// What it reports as written reaches the peer without further calls.
	Write(head, body []byte) (int, error)
	// Read fills first and then second with some of what has arrived, which may be nothing. With
	// DetectsClose, it returns io.EOF once the peer has closed and all that it wrote has been read.
	Read(first, second []byte) (int, error)
	// Records gives access to the link's own buffers, or returns nil if there is none to give.
	Records() Records
	// Watch makes the poller's next Sleep return when Read would return bytes or an error, or,
	// if write is set, when Write would.
	Watch(write bool)
	// Undelivered returns how many of the bytes written could be lost if the link were closed now,
	// or more. It reaches 0 without further calls, as long as the peer reads.
	Undelivered() int
	// Close closes the link.
	Close() error
}

// Records is the fast path of a link that keeps its stream in memory, as a series of records.
// Its calls may be mixed with the link's Read and Write.
type Records interface {
	// WriteRecord sends head and body as one record, or sends nothing and reports false.
	WriteRecord(head, body []byte) bool
	// FillRecord is WriteRecord for a body of size bytes that fill writes in place. If it reports false, it has not called fill.
	FillRecord(head []byte, size int, fill func(body []byte)) bool
	// Peek returns the unread bytes of the oldest record, which begin in first and continue in second. If
	// first is empty, there is no record. The bytes are valid until they are discarded.
	Peek() (first, second []byte)
	// Discard takes the first n of the bytes that Peek has returned as read.
	Discard(n int)
	// WritePaced is Write for a caller that expects a long body from the peer, and reads it as it comes. It
	// sends at most one record. It may send nothing until that reading has gone on, or the peer's.
	WritePaced(head, body []byte) int
	// Exchange reads some of the first part that Peek has returned, and then does what WritePaced does, if
	// possible in the same pass over the memory. Neither that part nor into is empty, and head and body may be.
	// With bypass it writes into past the cache.
	Exchange(into []byte, bypass bool, head, body []byte) (read, written int)
}
