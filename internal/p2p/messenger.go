// Package p2p sends messages between any two kinds of memory.
//
// A short message in host memory is one message of package match. Any other begins with a token,
// to which the receiver replies. If the sender has lent it device memory, a neighbour copies that
// directly, and the bytes never pass through the host. Otherwise they follow in fragments of
// bounded size.
//
// A Transfer belongs to one goroutine at a time, and its buffer belongs to the Transfer until that
// has ended. A Messenger is safe for concurrent use.
package p2p

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Neighbours is what a Messenger needs to know of the ranks that share its memory.
type Neighbours interface {
	// Loans returns the loans that a neighbour or the rank itself makes, and nil for other ranks.
	Loans(rank int) *shmem.Loans
	// Alive reports whether a neighbour has neither closed nor died.
	Alive(rank int) bool
}

// Exporter makes a rank's device memory available to its neighbours.
type Exporter interface {
	// Export names v to the neighbours, and reports whether the driver allows that.
	Export(v offload.View) (offload.Ref, bool)
}

// Messenger holds what all the transfers of one rank have in common.
type Messenger struct {
	Endpoint *match.Endpoint
	Imports  *offload.Imports // the mappings of neighbours' device memory
	Exporter Exporter
	Waited   backoff.Counter // how long the rank's calls have waited

	rank       int
	neighbours Neighbours
	lastNumber atomic.Uint64 // of a token
	lent       lentViews
	background
}

// NewMessenger returns the messenger of a rank.
func NewMessenger(rank int, e *match.Endpoint, n Neighbours, imports *offload.Imports, x Exporter) *Messenger {
	return &Messenger{Endpoint: e, Imports: imports, Exporter: x, rank: rank, neighbours: n}
}
