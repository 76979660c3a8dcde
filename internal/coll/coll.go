// Package coll is the table of collectives: for each, it says which rank gets what from whom. It
// is plain data.
//
// The packages below it carry collectives out. Package call holds one rank's arguments. Package
// intranode runs a call on a board, if all ranks share memory. Otherwise package algorithm records
// a schedule for each host, and package executor runs that with messages and the host's board.
package coll

import "fmt"

// Kind is a collective. Its values are part of the protocol.
type Kind uint8

// The collectives.
const (
	Barrier Kind = iota + 1
	Allreduce
	Reduce
	Bcast
	Gather
	Gatherv
	Scatter
	Scatterv
	Allgather
	Allgatherv
	Alltoall
	Alltoallv
	ReduceScatter
	ReduceScatterv
	Scan
	Exscan
	Split
	Bind
	Kinds
)

// Flow says whose sources go into whose results.
type Flow uint8

// The flows.
const (
	AllToAll Flow = iota
	ToRoot
	FromRoot
	Inclusive // from each rank to itself and those above it
	Exclusive // to those above it
)

// Lengths says how long the blocks are.
type Lengths uint8

// The ways to give lengths.
const (
	Equal   Lengths = iota
	Known           // they vary, and all ranks know them all
	Private         // they vary, and a rank knows only those that it sends and receives
)

// Shape describes a collective.
type Shape struct {
	Name    string
	Flow    Flow
	Lengths Lengths
	Folds   bool
	SrcCut  bool // a source has a block for each rank; otherwise each gets all of it
	DstCut  bool // a destination has a block from each rank
}

var shapes = [Kinds]Shape{
	Barrier:        {Name: "barrier"},
	Allreduce:      {Name: "allreduce", Folds: true},
	Reduce:         {Name: "reduce", Flow: ToRoot, Folds: true},
	Bcast:          {Name: "bcast", Flow: FromRoot},
	Gather:         {Name: "gather", Flow: ToRoot, DstCut: true},
	Gatherv:        {Name: "gatherv", Flow: ToRoot, DstCut: true, Lengths: Private},
	Scatter:        {Name: "scatter", Flow: FromRoot, SrcCut: true},
	Scatterv:       {Name: "scatterv", Flow: FromRoot, SrcCut: true, Lengths: Private},
	Allgather:      {Name: "allgather", DstCut: true},
	Allgatherv:     {Name: "allgatherv", DstCut: true, Lengths: Known},
	Alltoall:       {Name: "alltoall", SrcCut: true, DstCut: true},
	Alltoallv:      {Name: "alltoallv", SrcCut: true, DstCut: true, Lengths: Private},
	ReduceScatter:  {Name: "reducescatter", Folds: true, SrcCut: true},
	ReduceScatterv: {Name: "reducescatterv", Folds: true, SrcCut: true, Lengths: Known},
	Scan:           {Name: "scan", Flow: Inclusive, Folds: true},
	Exscan:         {Name: "exscan", Flow: Exclusive, Folds: true},
	Split:          {Name: "split", DstCut: true}, // an allgather that never matches one that a user calls
	Bind:           {Name: "bind", DstCut: true},  // and another
}

// Shape returns the description of one of the collectives.
func (k Kind) Shape() *Shape { return &shapes[k] }

func (k Kind) String() string {
	if k > 0 && k < Kinds {
		return shapes[k].Name
	}
	return fmt.Sprintf("collective %d", uint8(k))
}

// Sources returns the ranks, from first to end-1, that a rank's result comes from.
func (s *Shape) Sources(rank, size, root int) (first, end int) {
	switch s.Flow {
	case ToRoot:
		if rank != root {
			return 0, 0
		}
	case FromRoot:
		return root, root + 1
	case Inclusive:
		return 0, rank + 1
	case Exclusive:
		return 0, rank
	}
	return 0, size
}

// Rooted reports whether the collective has a root.
func (s *Shape) Rooted() bool { return s.Flow == ToRoot || s.Flow == FromRoot }

// Gives reports whether a rank has a source.
func (s *Shape) Gives(rank, root int) bool { return s.Flow != FromRoot || rank == root }

// Gets reports whether a rank has a result.
func (s *Shape) Gets(rank, root int) bool {
	return (s.Flow != ToRoot || rank == root) && (s.Flow != Exclusive || rank > 0)
}
