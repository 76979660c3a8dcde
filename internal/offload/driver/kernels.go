package driver

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
)

// The limits of one call.
const (
	MaxOperands     = 16
	MaxMoves        = 100
	MaxMoveOperands = 3 * MaxMoves
	MaxMoveDsts     = 255
)

// Move is a copy of Size > 0 bytes from one source to all its destinations, or else from each of two
// sources to a destination of its own. Both are read first, so that it can swap two ranges.
type Move struct{ Size, Srcs, Dsts int }

// CheckMoves returns an error unless Stream.Move takes these moves with this many operands.
func CheckMoves(moves []Move, operands int) error {
	needed := 0
	for _, m := range moves {
		if m.Size <= 0 || m.Dsts < 1 || m.Dsts > MaxMoveDsts || m.Srcs != 1 && (m.Srcs != 2 || m.Dsts != 2) {
			return fmt.Errorf("a move of %d bytes from %d sources to %d destinations", m.Size, m.Srcs, m.Dsts)
		}
		needed += m.Srcs + m.Dsts
	}
	if len(moves) > MaxMoves || operands > MaxMoveOperands || operands != needed {
		return fmt.Errorf("%d moves with %d operands, of which they need %d", len(moves), operands, needed)
	}
	return nil
}

// Part is Count > 0 elements of a fold's sources.
type Part struct{ First, Count int }

// CheckOneKernel returns an error unless FoldParts or Scan takes this many destinations and sources for
// that many results.
func CheckOneKernel(k *fold.Kernel, dsts, srcs, results int) error {
	switch {
	case k.Program != nil:
		return fmt.Errorf("operator %s is not built in: %w", k.Name, ErrUnsupported)
	case dsts != results || max(dsts, srcs) > MaxOperands:
		return fmt.Errorf("a fold of %d sources to %d results in %d destinations", srcs, results, dsts)
	}
	return nil
}

// List is some vectors, all of which have equally many destinations and sources.
type List struct {
	Dsts, Srcs int
	Counts     []int  // the elements of each vector, which are more than 0
	Operands   []Addr // the destinations and then the sources of each in turn
}

// Vector returns the operands of one vector.
func (l *List) Vector(i int) (dsts, srcs []Addr) {
	operands := l.Operands[i*(l.Dsts+l.Srcs):]
	return operands[:l.Dsts], operands[l.Dsts:][:l.Srcs]
}

// Clone returns a copy that shares no memory with l.
func (l *List) Clone() List {
	return List{l.Dsts, l.Srcs, slices.Clone(l.Counts), slices.Clone(l.Operands)}
}

// Equal reports whether two lists have the same vectors.
func (l *List) Equal(other *List) bool {
	return l.Dsts == other.Dsts && slices.Equal(l.Counts, other.Counts) && slices.Equal(l.Operands, other.Operands)
}

// Check returns an error unless FoldList takes the list.
func (l *List) Check(k *fold.Kernel) error {
	if err := CheckOneKernel(k, l.Dsts, l.Srcs, l.Dsts); err != nil {
		return err
	}
	if min(l.Dsts, l.Srcs, len(l.Counts)) < 1 || len(l.Operands) != len(l.Counts)*(l.Dsts+l.Srcs) || slices.Min(l.Counts) < 1 {
		return fmt.Errorf("a list of %d vectors with %d operands, or with a vector that is empty", len(l.Counts), len(l.Operands))
	}
	return nil
}

// Kernels queues kernels on a stream. Where a method says "in one kernel", a device whose kernels take too few arguments
// for that may launch several.
type Kernels interface {
	// Move carries out up to MaxMoves moves in one kernel, and begins them in their order. operands
	// holds the sources and then the destinations of each in turn, at most MaxMoveOperands in all.
	// A destination either is a source of its own move or overlaps no other operand.
	Move(moves []Move, operands []Addr) error
	// Fold does what fold.Kernel.Fold does, on the device, with the same bits and for any number
	// of operands. Kernels whose Code is fold.User give ErrUnsupported.
	Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []Addr, count int) error
	// FoldParts gives each destination the fold of one part of all sources, in one kernel. k is
	// built in, and there are at most MaxOperands sources and parts. A destination either is its
	// own part of a source or overlaps no part.
	FoldParts(k *fold.Kernel, dsts, srcs []Addr, parts []Part) error
	// FoldList is Fold for each vector of a list, in one kernel. k is built in, and a vector has at most
	// MaxOperands sources and as many destinations. A destination either is a source of its own vector or
	// overlaps no other operand.
	FoldList(k *fold.Kernel, pass fold.Pass, list *List) error
	// Scan gives destination i the fold of sources 0 to i, in one kernel that reads each source
	// once. k is built in and not wide, and there are equally many sources and destinations, at most
	// MaxOperands. A destination either is a source or overlaps none.
	Scan(k *fold.Kernel, dsts, srcs []Addr, count int) error
}
