// Package grid arranges the ranks of a communicator in a Cartesian grid, cuts an array into a block for each, and exchanges
// the cells around the blocks. Arrays are row-major: the last axis varies fastest. So are the ranks, which keep their numbers.
//
// Everything here may be called from any goroutine. A buffer belongs to a call until that returns, and to a request until it
// is over. docs/grids.md is a guide.
package grid

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Grid is one rank's place in a Cartesian grid of ranks.
type Grid struct {
	comm     *comm.Comm // its own, so that halos meet no other messages
	dims     []int
	periodic []bool
	coords   []int

	calls atomic.Int64 // of NewHalo; each takes a tag even if it fails, so that the ranks stay in step

	mu    sync.Mutex
	halos map[*Halo]bool // those that are open; nil once the grid is closed
}

// New returns a grid of all ranks of c, with dims[i] of them along axis i. Dimensions of 0 are chosen, as nearly equal as
// they can be and the largest first. periodic says which axes wrap around, and may be nil if none does. All ranks call it with
// the same arguments, in order with c's collectives.
func New(ctx context.Context, c *comm.Comm, dims []int, periodic []bool) (*Grid, error) {
	inner := opaque.Unwrap(c)
	if !inner.Valid() {
		return nil, c.Err()
	}
	g := &Grid{periodic: make([]bool, len(dims)), halos: map[*Halo]bool{}}
	copy(g.periodic, periodic)
	var err error
	if periodic != nil && len(periodic) != len(dims) {
		err = fmt.Errorf("there are %d dimensions, and periodic has %d", len(dims), len(periodic))
	} else {
		g.dims, err = chooseDims(c.Size(), dims)
	}
	if err != nil {
		return nil, inner.CallError("grid", err)
	}
	if g.comm, err = c.Dup(ctx); err != nil {
		return nil, err
	}
	if err := g.agree(ctx, c); err != nil {
		return nil, errors.Join(err, g.comm.Close())
	}
	g.coords = make([]int, len(dims))
	rest := c.Rank()
	for axis, n := range slices.Backward(g.dims) {
		g.coords[axis], rest = rest%n, rest/n
	}
	return g, nil
}

// These files order the cells of a message. The identity that Init compares cannot embed files from outside internal, so New
// compares their exact bytes.
var (
	//go:embed regions.go
	regionsSource string
	//go:embed packer.go
	packerSource string
)

// description is what the ranks of a grid must have in common.
type description struct {
	Shape  string
	Layout uint32
}

// agree returns an error on all ranks unless they describe the same grid.
func (g *Grid) agree(ctx context.Context, parent *comm.Comm) error {
	mine := description{fmt.Sprintf("%v, periodic %v", g.dims, g.periodic), crc32.ChecksumIEEE([]byte(regionsSource + packerSource))}
	all, err := collective.AllgatherValues(ctx, g.comm, mine)
	rank := slices.IndexFunc(all, func(d description) bool { return d != all[0] })
	switch {
	case rank < 0:
		return err
	case all[rank].Layout != all[0].Layout:
		err = fault.MessageMismatch("ranks 0 and %d were built from different versions of package grid", rank)
	default:
		err = fault.MessageMismatch("rank %d has the dimensions %s, and rank 0 has %s", rank, all[rank].Shape, all[0].Shape)
	}
	return opaque.Unwrap(parent).CallError("grid", err)
}

// Dims returns the number of ranks along each axis.
func (g *Grid) Dims() []int { return slices.Clone(g.dims) }

// Coords returns this rank's place along each axis, from 0.
func (g *Grid) Coords() []int { return slices.Clone(g.coords) }

// Shift returns the ranks that are by places before and after this one along an axis: if all send to the second, each
// receives from the first. Past an edge that is not periodic, a rank is [comm.NoRank]. It panics if there is no such axis.
func (g *Grid) Shift(axis, by int) (from, to int) {
	if axis < 0 || axis >= len(g.dims) {
		panic(fmt.Sprintf("grid: axis %d is out of range for a grid of %d dimensions", axis, len(g.dims)))
	}
	offset := make([]int, len(g.dims))
	offset[axis] = by
	return g.rankAt(offset, -1), g.rankAt(offset, 1)
}

// rankAt returns the rank at sign times an offset from this one, or NoRank.
func (g *Grid) rankAt(offset []int, sign int) (rank int) {
	for axis, n := range g.dims {
		at := g.coords[axis] + sign*offset[axis]
		if g.periodic[axis] {
			at = (g.coords[axis] + sign*(offset[axis]%n) + n) % n
		} else if at < 0 || at >= n {
			return comm.NoRank
		}
		rank = rank*n + at
	}
	return rank
}

// Block returns this rank's part of an array of the size global: where it starts along each axis, and how long it is. Lengths
// differ by 1 at most, and the first ranks get the longer ones. It panics unless global has a size of 0 or more for each axis.
func (g *Grid) Block(global []int) (start, size []int) {
	if len(global) != len(g.dims) || slices.Min(global) < 0 {
		panic(fmt.Sprintf("grid: %v is not the size of an array of %d dimensions", global, len(g.dims)))
	}
	start, size = make([]int, len(global)), make([]int, len(global))
	for axis, cells := range global {
		each, longer, at := cells/g.dims[axis], cells%g.dims[axis], g.coords[axis]
		start[axis], size[axis] = at*each+min(at, longer), each
		if at < longer {
			size[axis]++
		}
	}
	return start, size
}

// Close closes the grid's halos and its communicator, without waiting for the other ranks. Dims, Coords, Shift and Block go on
// working. Closing again, or closing nil, does nothing.
func (g *Grid) Close() error {
	if g == nil {
		return nil
	}
	g.mu.Lock()
	halos := slices.Collect(maps.Keys(g.halos))
	g.halos = nil
	g.mu.Unlock()
	var errs []error
	for _, h := range halos { // these come first, or the communicator would wait for their sends
		errs = append(errs, h.Close())
	}
	return errors.Join(append(errs, g.comm.Close())...)
}
