package intranode

import (
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// pieces is a rank's slice of a zero-copy reduction, cut so that each piece is contiguous in all ranks' operands.
//
// Invariant: the pointers into neighbours' memory are valid until the runner's mappings are trimmed.
type pieces struct {
	of       []locations // what the members had published when the pieces were found
	counts   []int
	pointers []unsafe.Pointer // for each piece, into the destinations and then into the sources

	// These are the slices of the operands.
	lists      []offload.List // back those of the neighbours' lists
	dsts, srcs []offload.View
	walk       offload.Walk
}

func (p *pieces) operands(index int) (dsts, srcs []unsafe.Pointer) {
	each := len(p.dsts) + len(p.srcs)
	all := p.pointers[index*each:][:each]
	return all[:len(p.dsts)], all[len(p.dsts):]
}

// longestPiece returns how many elements a rank may fold between two checks of its context.
func (r *Runner) longestPiece(k *fold.Kernel) int { return max(checkEvery/r.size/k.Type.Size, 1) }

// unmapPieces keeps the call's memory from staying alive or mapped.
func (r *Runner) unmapPieces() {
	p := &r.pieces
	for i := range p.lists {
		p.lists[i].Reset()
	}
	clear(p.dsts)
	clear(p.srcs)
	clear(p.pointers)
	p.of, p.counts, p.pointers, p.dsts, p.srcs = p.of[:0], p.counts[:0], p.pointers[:0], p.dsts[:0], p.srcs[:0]
	r.mappings.Trim()
}

// mapPieces finds the pieces of the operands that the members have just published, unless it has kept those.
func (r *Runner) mapPieces(c *call.Call) error {
	p, k := &r.pieces, c.Kernel
	if slices.EqualFunc(p.of, r.board.Slots(), func(l locations, s *shmem.Slot) bool { return l == *locationsIn(s) }) {
		return nil
	}
	r.unmapPieces()
	if p.lists == nil && c.Group != nil {
		p.lists = make([]offload.List, 2*r.size)
	}
	for member, s := range r.board.Slots() {
		p.of = append(p.of, *locationsIn(s))
		dst, src, err := r.slicesOf(c, member)
		if err != nil {
			return err
		}
		p.srcs = append(p.srcs, src)
		if c.Delivers(member) {
			p.dsts = append(p.dsts, dst)
		}
	}
	most := r.longestPiece(k)
	p.walk.Reset(k.ResultSize, k.Type.Size, p.dsts, p.srcs)
	for count := p.walk.Next(most); count > 0; count = p.walk.Next(most) {
		dsts, srcs := p.walk.Pointers()
		p.counts, p.pointers = append(p.counts, count), append(append(p.pointers, dsts...), srcs...)
	}
	return nil
}

// span is the bytes from first to end-1 of an operand that has size bytes.
type span struct{ first, end, size int }

// slicesOf returns this rank's slice of a member's operands.
func (r *Runner) slicesOf(c *call.Call, member int) (dst, src offload.View, err error) {
	first, count := evenly(c.Count, r.size).of(r.rank)
	if member == r.rank {
		dst, src = c.Parts(first, count)
		return dst, src, nil
	}
	bytes := func(width int) span { return span{first * width, (first + count) * width, c.Count * width} }
	theirs := &r.pieces.of[member]
	src, err = r.mapSpan(theirs.src, theirs.srcList, 2*member, bytes(c.Width()))
	if err != nil || !c.Delivers(member) || theirs.dst == theirs.src && theirs.dstList == theirs.srcList {
		return src, src, err
	}
	dst, err = r.mapSpan(theirs.dst, theirs.dstList, 2*member+1, bytes(c.ResultWidth()))
	return dst, src, err
}

// mapSpan maps some bytes of a neighbour's operand. Of a list, it maps only the parts that have any of those, and keeps
// them in the list with an index.
func (r *Runner) mapSpan(o sharedOperand, l listing, index int, s span) (offload.View, error) {
	if l.parts == 0 || r.pieces.lists == nil {
		if o.size != s.size {
			return offload.View{}, errOutside
		}
		v, err := r.mapOperand(o)
		if err != nil {
			return v, err
		}
		return v.Range(s.first, s.end-s.first), nil
	}
	parts, err := readListing[sharedOperand](r.cfg.Windows, l)
	if err != nil {
		return offload.View{}, err
	}
	into, at := &r.pieces.lists[index], 0
	for _, part := range parts {
		if part.size <= 0 || part.size > s.size-at {
			return offload.View{}, errOutside
		}
		if first, end := max(s.first, at), min(s.end, at+part.size); first < end {
			v, err := r.mapOperand(part)
			if err != nil {
				return v, err
			}
			into.Append(v.Range(first-at, end-first))
		}
		at += part.size
	}
	if at != s.size {
		return offload.View{}, errOutside
	}
	return into.View(), nil
}
