package offload

import (
	"cmp"
	"slices"
)

// A heap divides chunks of memory into blocks. It does the pool's bookkeeping, and calls no driver.
//
// Invariant: a free block is in the list of its after.stream, which is nil if any stream may use it. Two
// adjacent free blocks are in different lists. An idle block is never added to a stream's, because a stream that
// is far behind would then keep a whole chunk from the others for each block that it frees.
type heap struct {
	free           map[*Stream][]*block // each list is sorted by size, and then by address
	used, reserved int64
}

// A block is a range of a chunk.
type block struct {
	View
	before, behind *block // its neighbours in the chunk
	isFree         bool
	after          use // the point of a stream from which a free block is unused
}

func compareBlocks(a, b *block) int {
	return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.Addr(), b.Addr()))
}

func (b *block) isWholeChunk() bool { return b.before == nil && b.behind == nil }

func (h *heap) insert(b *block) {
	if h.free == nil {
		h.free = map[*Stream][]*block{}
	}
	list := h.free[b.after.stream]
	i, _ := slices.BinarySearchFunc(list, b, compareBlocks)
	h.free[b.after.stream], b.isFree = slices.Insert(list, i, b), true
}

func (h *heap) remove(b *block) {
	list := h.free[b.after.stream]
	i, _ := slices.BinarySearchFunc(list, b, compareBlocks)
	h.free[b.after.stream], b.isFree = slices.Delete(list, i, i+1), false
}

// grow adds a chunk, and returns its first size bytes as a block that is in use.
func (h *heap) grow(chunk View, size int) *block {
	h.reserved += int64(chunk.size)
	return h.split(&block{View: chunk}, size)
}

// split counts the first size bytes of b as used, and leaves the rest free.
func (h *heap) split(b *block, size int) *block {
	if b.size > size {
		rest := &block{View: b.Range(size, b.size-size), before: b, behind: b.behind, after: b.after}
		if rest.behind != nil {
			rest.behind.before = rest
		}
		b.size, b.behind = size, rest
		h.insert(rest)
	}
	h.used += int64(size)
	return b
}

// take returns size bytes that the next work on s may use, from a chunk of at most maxChunk bytes, or nil.
// s is nil for a caller that needs memory which no stream uses.
func (h *heap) take(s *Stream, size, maxChunk int) *block {
	var best *block
	for owner, list := range h.free {
		first, _ := slices.BinarySearchFunc(list, size, func(b *block, size int) int { return cmp.Compare(b.size, size) })
		for _, b := range list[first:] {
			if b.owner.mem.Size <= maxChunk && (owner == nil || owner == s || s != nil && s.isOrderedAfter(b.after)) {
				if best == nil || compareBlocks(b, best) < 0 {
					best = b
				}
				break
			}
		}
	}
	if best == nil {
		return h.takeRun(s, size, maxChunk)
	}
	h.remove(best)
	return h.split(best, size)
}

// takeRun is take from adjacent blocks, of which each is idle or was freed on s.
func (h *heap) takeRun(s *Stream, size, maxChunk int) *block {
	usable := func(b *block) bool { return b != nil && b.isFree && (b.after.stream == nil || b.after.stream == s) }
	for _, first := range h.free[s] {
		if usable(first.before) {
			first = first.before
		}
		total := 0
		for b := first; usable(b) && total < size; b = b.behind {
			total += b.size
		}
		if total < size || first.owner.mem.Size > maxChunk {
			continue
		}
		h.remove(first)
		for first.size < size {
			h.remove(first.behind)
			first.absorbNext(first.behind.after) // whatever is left over is part of the last block
		}
		return h.split(first, size)
	}
	return nil
}

// give frees a block that is unused from a point of a stream on, or at once if that is the zero use.
func (h *heap) give(b *block, after use) {
	h.used -= int64(b.size)
	b.after = after
	h.merge(b)
}

// merge joins b, which is in no list, with the free blocks beside it that belong in the same list.
func (h *heap) merge(b *block) {
	joins := func(other *block) bool { return other != nil && other.isFree && other.after.stream == b.after.stream }
	later := func(other *block) use { return use{b.after.stream, max(b.after.seq, other.after.seq)} }
	if joins(b.behind) {
		h.remove(b.behind)
		b.absorbNext(later(b.behind))
	}
	if joins(b.before) {
		h.remove(b.before)
		b.before.absorbNext(later(b.before))
		b = b.before
	}
	h.insert(b)
}

func (b *block) absorbNext(after use) {
	next := b.behind
	b.size, b.behind, b.after = b.size+next.size, next.behind, after
	if b.behind != nil {
		b.behind.before = b
	}
}

// settle makes the blocks idle whose streams are known to have passed them, and returns the streams that
// still have others.
func (h *heap) settle() (pending []*Stream) {
	for s, list := range h.free {
		if s == nil {
			continue
		}
		for _, b := range slices.Clone(list) {
			if b.after.complete() {
				h.remove(b)
				b.after = use{}
				h.merge(b)
			}
		}
		if len(h.free[s]) > 0 {
			pending = append(pending, s)
		} else {
			delete(h.free, s)
		}
	}
	return pending
}

// shrink removes idle chunks, the largest first, until at most keep bytes are reserved, and returns them.
func (h *heap) shrink(keep int64) (chunks []View) {
	for _, b := range slices.Backward(slices.Clone(h.free[nil])) {
		if h.reserved > keep && b.isWholeChunk() {
			h.remove(b)
			h.reserved -= int64(b.size)
			chunks = append(chunks, b.View)
		}
	}
	return chunks
}
