// Package topology says where the ranks of a job are, as one of them sees it: which are on its host,
// and which of those are its neighbours, which share its memory.
//
// The fields of a Topology do not change after start-up, and its methods may run concurrently.
package topology

import (
	"slices"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/shmem"
)

// Topology is one rank's view of its job.
type Topology struct {
	Rank, Size int
	// Local lists the ranks of this host in ascending order. An index is a local rank.
	Local []int
	// Labels holds, for each rank, the lowest of its neighbours, or the rank itself if it has none.
	Labels []int
	// Segment is nil if the rank has no shared memory.
	Segment *shmem.Segment
	// Crowded says that the ranks of this machine, in all its network namespaces, outnumber its cores.
	Crowded bool
	// Network is measured at the end of start-up, and is the same on all ranks. It is zero if all ranks are neighbours.
	Network Network

	ownLeases shmem.Leases // a rank without a Segment still lends device memory to itself
}

// Network holds what a message between hosts costs, in picoseconds. The figures are integers, so that all ranks
// compute the same costs from them on any processor.
type Network struct {
	Latency int64 // from a message's last byte leaving one rank to its arrival at the other
	Message int64 // between two short messages that a rank sends, or two that it receives
	Byte    int64 // for each byte of a long message
}

// Loopback is about what TCP costs within one machine.
var Loopback = Network{Latency: 2e6, Message: 6e6, Byte: 300}

// LocalRank returns the index of a rank in t.Local, and whether it is there.
func (t *Topology) LocalRank(rank int) (local int, ok bool) {
	return slices.BinarySearch(t.Local, rank)
}

func (t *Topology) local(rank int) int {
	local, _ := t.LocalRank(rank)
	return local
}

// IsNeighbour reports whether a rank, which may be this one, has this rank's Segment.
func (t *Topology) IsNeighbour(rank int) bool {
	return t.Segment != nil && t.Labels[rank] == t.Labels[t.Rank]
}

// AllNeighbours reports whether IsNeighbour holds for all of some ranks.
func (t *Topology) AllNeighbours(ranks []int) bool {
	return !slices.ContainsFunc(ranks, func(rank int) bool { return !t.IsNeighbour(rank) })
}

// Neighbours returns the ranks for which IsNeighbour holds.
func (t *Topology) Neighbours() []int {
	return slices.DeleteFunc(slices.Clone(t.Local), func(rank int) bool { return !t.IsNeighbour(rank) })
}

// Alive reports whether a neighbour has neither closed nor died.
func (t *Topology) Alive(rank int) bool { return t.Segment.Alive(t.local(rank)) }

// Closed reports whether a neighbour has left the job in good order.
func (t *Topology) Closed(rank int) bool { return t.Segment.Closed(t.local(rank)) }

// Reclaimed reports whether the shared memory of a neighbour has been given back after its death.
func (t *Topology) Reclaimed(rank int) bool { return t.Segment.Reclaimed(t.local(rank)) }

// Card returns the card of a neighbour, or of the rank itself.
func (t *Topology) Card(rank int) *shmem.Card { return t.Segment.Card(t.local(rank)) }

// Leases returns the leases that a neighbour or this rank grants, and nil for other ranks.
func (t *Topology) Leases(rank int) *shmem.Leases {
	switch {
	case t.IsNeighbour(rank):
		return t.Segment.Leases(t.local(rank))
	case rank == t.Rank:
		return &t.ownLeases
	}
	return nil
}

// LinkMemory returns the shared memory of the transport with an index, or nil without a Segment.
func (t *Topology) LinkMemory(transport int) link.Memory {
	if t.Segment == nil {
		return nil
	}
	return linkMemory{t, int64(transport) * shmem.LinkRangeSize}
}

type linkMemory struct {
	*Topology
	base int64
}

func (m linkMemory) LocalRanks() []int { return m.Local }

func (m linkMemory) Map(offset, size int64) ([]byte, error) {
	return m.Segment.MapLinks(m.base+offset, size)
}
