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

// memory holds the blocks of one host. It checks a call in place and a call with separate
// buffers at once: every result must be written, and writing it destroys the blocks of the
// sources that could be the same memory.
type memory struct {
	*world
	steps  *schedule.Schedule
	blocks [schedule.Areas][]value
}

func newMemory(w *world, host int) *memory {
	s := w.schedules[host]
	m := &memory{world: w, steps: s}
	if w.Kind == coll.Barrier {
		return m
	}
	m.blocks[schedule.In], m.blocks[schedule.Temp] = make([]value, s.Len(schedule.In)), make([]value, len(s.Temps))
	for local, rank := range s.Ranks() {
		var trees []uint64
		for i := range s.RanksIn(local) {
			trees = append(trees, leaf(rank+i))
		}
		for block := 0; w.Gives(rank, w.Root) && trees != nil && block < s.Blocks[schedule.In]; block++ {
			v := value{raw, block, documentedOrder(slices.Clone(trees))}
			if len(trees) > 1 {
				v.form = partial
			}
			m.blocks[schedule.In][local*s.Blocks[schedule.In]+block] = v
		}
		if w.Gets(rank, w.Root) && (w.Kind != coll.Bcast || rank != w.Root) {
			m.blocks[schedule.Out] = make([]value, s.Len(schedule.Out))
		}
	}
	return m
}

// owner returns the rank that a block of In or Out belongs to, and which of its blocks it is.
func (m *memory) owner(r schedule.Ref) (rank, block int) {
	local, block := m.steps.Locate(r)
	return m.steps.Ranks()[local], block
}

// aliases returns the blocks of In that a block of Out may be the same memory as.
func (m *memory) aliases(r schedule.Ref) (all []schedule.Ref) {
	if r.Area != schedule.Out || !m.has(r) || m.Kind == coll.Bcast {
		return nil
	}
	s := m.steps
	local, block := s.Locate(r)
	in := func(local, block int) schedule.Ref {
		return schedule.Ref{Area: schedule.In, Index: local*s.Blocks[schedule.In] + block}
	}
	switch {
	case m.SrcCut && m.DstCut:
		if m.InPlace && len(s.Ranks()) == 1 { // on a board, its results are staged
			all = append(all, in(0, block))
		}
	case m.SrcCut:
		all = append(all, in(local, s.Ranks()[local]))
	case !m.DstCut:
		for local := range s.Ranks() {
			all = append(all, in(local, block))
		}
	case m.HostOf[block] == s.Host:
		all = append(all, in(m.Local[block], 0))
	}
	return all
}

// length returns a number that two blocks share only if they are always equally long.
func (m *memory) length(r schedule.Ref) int {
	if r.Area == schedule.Temp {
		r = m.steps.Temps[r.Index].Like
	}
	rank, block := m.owner(r)
	switch {
	case !m.SrcCut && !m.DstCut:
		return block
	case m.Lengths == coll.Equal:
		return 0
	case m.SrcCut && m.DstCut && r.Area == schedule.In:
		return rank*m.Size() + block
	case m.SrcCut && m.DstCut:
		return block*m.Size() + rank
	case m.SrcCut == (r.Area == schedule.In):
		return block
	}
	return rank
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
	case m.steps.Partial(r) != (v.form == partial):
		return errForm
	case m.length(r) != length:
		return errLength
	}
	for _, shared := range m.aliases(r) {
		m.blocks[shared.Area][shared.Index] = value{}
	}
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
		if m.steps.Partial(f.Dst) {
			first.form = partial
		}
	}
	return m.write(f.Dst, first, m.length(f.Srcs[0]))
}

// verify compares the results of the host's ranks with the definition of the collective.
func (m *memory) verify() error {
	var want value
	for i, got := range m.blocks[schedule.Out] {
		rank, block := m.owner(schedule.Ref{Area: schedule.Out, Index: i})
		if m.Flow == coll.ToRoot {
			rank = m.Root
		}
		if i == 0 { // where a host has several ranks, their results come from the same ranks
			var trees []uint64
			for from, end := m.Sources(rank, m.Size(), m.Root); from < end; from++ {
				trees = append(trees, leaf(from))
			}
			want = value{form: raw, tree: documentedOrder(trees)}
		}
		if m.Folds {
			want.form = final
		}
		switch {
		case m.SrcCut:
			want.block = rank
		case !m.DstCut:
			want.block = block
		}
		if m.DstCut {
			want.tree = leaf(block)
		}
		if got != want {
			return fmt.Errorf("%w in block %d", errResult, i)
		}
	}
	return nil
}
