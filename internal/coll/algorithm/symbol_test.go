package algorithm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// form says what may be done with a value.
type form uint8

const (
	undefined form = iota
	raw            // elements of a source
	partial        // partial results, which may be wider
	final          // rounded, and divided for an average, so not to be folded again
)

// value is the contents of a block, as a symbol.
type value struct {
	form  form
	block int    // which block of the sources it comes from
	tree  uint64 // a hash of the ranks that it comes from, and of the order in which they were combined
}

func leaf(rank int) uint64 { return node(0, uint64(rank)+1) }

// node hashes two operands, in a way that is neither commutative nor associative.
func node(left, right uint64) uint64 {
	h := (left*0x9e3779b97f4a7c15 ^ right) * 0xbf58476d1ce4e5b9
	return (h ^ h>>29) * 0x94d049bb133111eb
}

// documentedOrder reduces trees in the documented order: it combines adjacent pairs, keeps an
// unpaired last one for the next level, and repeats. It overwrites trees.
func documentedOrder(trees []uint64) uint64 {
	for len(trees) > 1 {
		next := trees[:0]
		for pair := range slices.Chunk(trees, 2) {
			if len(pair) == 2 {
				pair[0] = node(pair[0], pair[1])
			}
			next = append(next, pair[0])
		}
		trees = next
	}
	return trees[0]
}

// memory holds the blocks of one rank. It checks a call in place and a call with separate
// buffers at once: every result must be written, and writing it destroys the block of the
// source that could be the same memory.
type memory struct {
	*world
	*schedule.Schedule
	rank   int
	blocks [schedule.Areas][]value
}

func newMemory(w *world, rank int) *memory {
	m := &memory{world: w, Schedule: w.schedules[rank], rank: rank}
	if w.Kind == coll.Barrier {
		return m
	}
	for block := 0; w.Gives(rank, w.Root) && block < m.Blocks[schedule.In]; block++ {
		m.blocks[schedule.In] = append(m.blocks[schedule.In], value{raw, block, leaf(rank)})
	}
	if w.Gets(rank, w.Root) && (w.Kind != coll.Bcast || rank != w.Root) {
		m.blocks[schedule.Out] = make([]value, m.Blocks[schedule.Out])
	}
	m.blocks[schedule.Temp] = make([]value, len(m.Temps))
	return m
}

// alias returns the block of In that a block of Out is the same memory as in a call in place.
// It returns any other block as it is.
func (m *memory) alias(r schedule.Ref) schedule.Ref {
	switch {
	case r.Area != schedule.Out || m.blocks[schedule.In] == nil:
	case m.SrcCut && m.DstCut && !m.InPlace:
	case m.SrcCut == m.DstCut:
		return schedule.Ref{Area: schedule.In, Index: r.Index}
	case m.SrcCut:
		return schedule.Ref{Area: schedule.In, Index: m.rank}
	case r.Index == m.rank:
		return schedule.Ref{Area: schedule.In}
	}
	return r
}

// length returns a number that two blocks share only if they are always equally long.
func (m *memory) length(r schedule.Ref) int {
	if r.Area == schedule.Temp {
		r = m.Temps[r.Index].Like
	}
	switch {
	case !m.SrcCut && !m.DstCut:
		return r.Index
	case m.Lengths == coll.Equal:
		return 0
	case m.SrcCut && m.DstCut && r.Area == schedule.In:
		return m.rank*m.Size() + r.Index
	case m.SrcCut && m.DstCut:
		return r.Index*m.Size() + m.rank
	case m.SrcCut == (r.Area == schedule.In):
		return r.Index
	}
	return m.rank
}

var (
	errAbsent    = errors.New("uses a block that it does not have")
	errUndefined = errors.New("reads a block that is unwritten, or overwritten in place")
	errSource    = errors.New("writes its source")
	errForm      = errors.New("confuses elements, partial results and final ones")
	errLength    = errors.New("pairs blocks that may differ in length")
	errResult    = errors.New("has a wrong result")
)

func (m *memory) has(r schedule.Ref) bool { return r.Index >= 0 && r.Index < len(m.blocks[r.Area]) }

func (m *memory) read(r schedule.Ref) (value, error) {
	if !m.has(r) {
		return value{}, errAbsent
	}
	v := m.blocks[r.Area][r.Index]
	if v.form == undefined {
		return v, errUndefined
	}
	return v, nil
}

// write stores a value. length is what the method length gives for the block that it came
// from.
func (m *memory) write(r schedule.Ref, v value, length int) error {
	switch {
	case !m.has(r):
		return errAbsent
	case r.Area == schedule.In:
		return errSource
	case m.Partial(r) != (v.form == partial):
		return errForm
	case m.length(r) != length:
		return errLength
	}
	shared := m.alias(r)
	m.blocks[shared.Area][shared.Index] = value{}
	m.blocks[r.Area][r.Index] = v
	return nil
}

func (m *memory) fold(f schedule.Fold) error {
	if len(f.Srcs) == 0 || !m.Folds && len(f.Srcs) > 1 {
		return errResult
	}
	var first value
	trees := make([]uint64, len(f.Srcs))
	for i, src := range f.Srcs {
		v, err := m.read(src)
		if i == 0 {
			first = v
		}
		trees[i] = v.tree
		switch {
		case err != nil:
			return err
		case v.form != first.form || v.form == final:
			return errForm
		case v.block != first.block:
			return errResult
		}
	}
	first.tree = documentedOrder(trees)
	if m.Folds {
		first.form = final
		if m.Partial(f.Dst) {
			first.form = partial
		}
	}
	return m.write(f.Dst, first, m.length(f.Srcs[0]))
}

// verify compares the rank's result with the definition of the collective.
func (m *memory) verify() error {
	if m.blocks[schedule.Out] == nil {
		return nil
	}
	var trees []uint64
	for from, end := m.Sources(m.rank, m.Size(), m.Root); from < end; from++ {
		trees = append(trees, leaf(from))
	}
	want := value{form: raw, tree: documentedOrder(trees)}
	if m.Folds {
		want.form = final
	}
	for i, got := range m.blocks[schedule.Out] {
		switch {
		case m.SrcCut:
			want.block = m.rank
		case !m.DstCut:
			want.block = i
		}
		if m.DstCut {
			want.tree = leaf(i)
		}
		if got != want {
			return fmt.Errorf("%w in block %d", errResult, i)
		}
	}
	return nil
}
