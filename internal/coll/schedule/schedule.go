// Package schedule holds one rank's steps in a collective as data, with no addresses,
// types or I/O.
//
// A Builder belongs to one goroutine. A Schedule does not change once it is built.
package schedule

import "slices"

// Area is where a block lies.
type Area uint8

// The areas.
const (
	In   Area = iota // the caller's source, which is only read
	Out              // the caller's destination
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
}

// Transfer is a send or a receive of one message, which holds some blocks. With none it is
// a signal. Those between two ranks pair up in order.
type Transfer struct {
	Peer int
	Refs []Ref
}

// Fold reduces its sources, which are all partial or all not, in the documented order. In
// a collective that has no operator it copies its one source.
type Fold struct {
	Dst  Ref
	Srcs []Ref
}

// Round is transfers that run at the same time, and then folds, one after another.
type Round struct {
	Sends, Recvs []Transfer
	Folds        []Fold
}

// Schedule is one rank's rounds. It must be right also when In and Out are the same memory,
// except that an all-to-all may ask whether they are.
type Schedule struct {
	// Blocks says how many blocks In and Out have. An operand that the collective does not
	// cut by rank is cut evenly.
	Blocks [Temp]int
	Temps  []TempBlock
	Rounds []Round
}

// Partial reports whether a block holds partial results.
func (s *Schedule) Partial(r Ref) bool { return r.Area == Temp && s.Temps[r.Index].Partial }

// Peers returns the ranks that the schedule has transfers with, ascending.
func (s *Schedule) Peers() (peers []int) {
	for _, r := range s.Rounds {
		for _, t := range slices.Concat(r.Sends, r.Recvs) {
			peers = append(peers, t.Peer)
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}
