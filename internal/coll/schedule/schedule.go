// Package schedule holds one host's steps in a collective as data, with no addresses,
// types or I/O.
//
// The steps may read the source of any of the host's ranks, and what they write to Out reaches
// all those that get that result. The host's board carries that out. An algorithm that works
// rank by rank is given a placement in which every rank is a host.
//
// A Builder belongs to one goroutine. A Schedule does not change once it is built.
package schedule

import "slices"

// Area says which buffer a block is in.
type Area uint8

// The areas.
const (
	In   Area = iota // the sources of the host's ranks, one after another; they are only read
	Out              // their destinations, or just one if all get the same result
	Temp             // the executor's own memory
	Areas
)

// Ref names a block.
type Ref struct {
	Area  Area
	Index int
}

// TempBlock describes a block of Temp.
type TempBlock struct {
	Like    Ref  // the block of In or Out that has as many elements
	Partial bool // it holds partial results, and not elements
	Result  bool // it holds final results that may be wider than the elements of a source
}

// Transfer is a send or a receive of the blocks in Refs. One without blocks only synchronises.
// The sends and receives between two hosts are matched in order.
type Transfer struct {
	Peer int // a host
	Refs []Ref
}

// Fold reduces its sources to Dst, in the documented order. Either all of the sources hold
// partial results, or none does. In a collective that has no operator, it copies its one
// source.
type Fold struct {
	Dst  Ref
	Srcs []Ref
}

// Round is one step of a schedule. Its sends and receives run concurrently. When they are all
// complete, its folds run in order.
type Round struct {
	Sends, Recvs []Transfer
	Folds        []Fold
}

// Schedule lists one host's rounds. It must also give the right result when In and Out are the
// same memory. Only an all-to-all may look at Problem.InPlace, and record different rounds for
// that case.
type Schedule struct {
	*Placement
	Host int
	// Blocks says how many blocks one rank's source and destination have. Unless the collective
	// gives an operand a block for each rank, its blocks are equally long.
	Blocks [Temp]int
	// SameResult says that Out is one destination, which stands for those of all ranks.
	SameResult bool
	// Merged is nil unless the problem is. It then holds RanksIn for each of the host's ranks.
	Merged []int
	Temps  []TempBlock
	Rounds []Round
}

// Ranks returns the ranks of the host.
func (s *Schedule) Ranks() []int { return s.Hosts[s.Host] }

// Len returns how many blocks an area has.
func (s *Schedule) Len(a Area) int {
	switch {
	case a == Temp:
		return len(s.Temps)
	case a == Out && s.SameResult:
		return s.Blocks[Out]
	}
	return len(s.Ranks()) * s.Blocks[a]
}

// Locate returns which of the host's ranks a block of In or Out belongs to, and which of that rank's blocks it is.
func (s *Schedule) Locate(r Ref) (local, block int) {
	return r.Index / s.Blocks[r.Area], r.Index % s.Blocks[r.Area]
}

// Partial reports whether a block holds partial results.
func (s *Schedule) Partial(r Ref) bool {
	if r.Area == In && s.Merged != nil {
		local, _ := s.Locate(r)
		return s.Merged[local] > 1
	}
	return r.Area == Temp && s.Temps[r.Index].Partial
}

// IsResult reports whether a block holds final results that may be wide.
func (s *Schedule) IsResult(r Ref) bool {
	return r.Area == Out || r.Area == Temp && s.Temps[r.Index].Result
}

// RanksIn returns how many ranks' sources that of the host's rank at a place stands for, which may be none.
func (s *Schedule) RanksIn(local int) int {
	if s.Merged == nil {
		return 1
	}
	return s.Merged[local]
}

// DropEmptyMessages removes the messages that only synchronise.
func (s *Schedule) DropEmptyMessages() {
	isEmpty := func(t Transfer) bool { return len(t.Refs) == 0 }
	for i := range s.Rounds {
		r := &s.Rounds[i]
		r.Sends, r.Recvs = slices.DeleteFunc(r.Sends, isEmpty), slices.DeleteFunc(r.Recvs, isEmpty)
	}
}

// Peers returns the hosts that the schedule sends to or receives from, in ascending order.
func (s *Schedule) Peers() (peers []int) {
	for _, r := range s.Rounds {
		for _, t := range slices.Concat(r.Sends, r.Recvs) {
			peers = append(peers, t.Peer)
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}
