package call

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
)

// Check returns an error if a rank cannot make this call. Otherwise it fills in the fields that
// follow from the arguments, and drops an operand that the rank does not use.
func (c *Call) Check(rank, size int) error {
	if err := c.checkOperands(rank, size); err != nil {
		return err
	}
	c.sign()
	if c.Kernel != nil && c.Kernel.Type != c.Type {
		c.countScalars()
	}
	return nil
}

// countScalars makes a call on arrays one on the values in them.
func (c *Call) countScalars() {
	each := c.Type.Size / c.Kernel.Type.Size
	c.Type, c.Count = c.Kernel.Type, c.Count*each
	if c.Counts != nil {
		for i := range c.Counts.srcStarts { // no collective that folds has blocks in its destination
			c.Counts.srcStarts[i] *= each
		}
	}
}

// CheckRoot returns an error unless a communicator of this size has the root.
func CheckRoot(root, size int) error {
	if root < 0 || root >= size {
		return fmt.Errorf("root %d is not one of the ranks 0 to %d", root, size-1)
	}
	return nil
}

func (c *Call) checkOperands(rank, size int) error {
	s := c.Kind.Shape()
	if c.Type == nil {
		return nil
	}
	if uint(c.Root) >= uint(size) {
		return CheckRoot(c.Root, size)
	}
	gives, gets := s.Gives(rank, c.Root), s.Gets(rank, c.Root)
	if !gives {
		c.Src = offload.View{}
	} else if c.Kind == coll.Bcast {
		gets = false // so the root's buffer may be read-only
	}
	if !gets {
		c.Dst = offload.View{}
	}
	if c.Src.Readable() != nil || c.Dst.Writable() != nil {
		return c.Usable()
	}
	some, all := offload.Overlap(c.Dst, c.Src)
	if c.Variant == Wide {
		return c.checkWide(s, size, some)
	}
	c.InPlace = some || c.InPlace
	if s.SrcCut || s.DstCut {
		if gives && gets && !some && s.Lengths == coll.Equal && c.takeEqualBlocks(s, size) {
			return nil
		}
		return c.checkBlocks(s, rank, size, gives, gets, all)
	}
	c.Count = elements(max(c.Src.Size(), c.Dst.Size()), c.Type.Size)
	if gives && gets && c.Dst.Size() != c.Src.Size() {
		return fmt.Errorf("dst has %d elements and src has %d", c.length(c.Dst), c.length(c.Src))
	}
	if some && !all {
		return errOverlap
	}
	return nil
}

var errOverlap = errors.New("dst and src overlap in part: pass the same buffer twice to work in place")

// checkWide checks a call whose result is wider than its source.
func (c *Call) checkWide(s *coll.Shape, size int, overlaps bool) error {
	c.Count = c.Dst.Size() / c.ResultWidth()
	switch sent := c.length(c.Src); {
	case s.SrcCut && sent != c.Count*size:
		return fmt.Errorf("dst has %d elements and src has %d, which is not as many for each of the %d ranks", c.Count, sent, size)
	case !s.SrcCut && sent != c.Count:
		return fmt.Errorf("dst has %d elements and src has %d", c.Count, sent)
	case overlaps:
		return errors.New("dst and src overlap: a wide reduction cannot work in place")
	}
	return nil
}

// elements divides bytes by width, with a shift for the usual widths.
func elements(bytes, width int) int {
	switch width {
	case 4:
		return bytes >> 2
	case 8:
		return bytes >> 3
	}
	return bytes / width
}

func (c *Call) length(v offload.View) int { return v.Size() / c.Type.Size }

// Usable returns an error if an operand has been freed, or may not be written.
func (c *Call) Usable() error {
	if err := c.Src.Readable(); err != nil {
		return c.unusable("src", err)
	}
	if err := c.Dst.Writable(); err != nil {
		return c.unusable("dst", err)
	}
	return nil
}

// unusable names the buffer that is the cause of an operand's error.
func (c *Call) unusable(operand string, err error) error {
	if g := c.Group; g != nil {
		return cmp.Or(allUsable(g.dsts, g.srcs), fault.ErrClosed) // a plan's Close has released the lists
	}
	return fmt.Errorf("%s: %w", operand, err)
}

// Hold keeps the call's buffers from being released until Drop, even if they are freed.
func (c *Call) Hold() error {
	if !c.Group.Acquire() {
		return fault.ErrClosed
	}
	if err := c.Src.Hold(); err != nil {
		c.Group.Release()
		return c.unusable("src", err)
	}
	if err := c.Dst.Hold(); err != nil {
		c.Src.Drop()
		c.Group.Release()
		return c.unusable("dst", err)
	}
	return nil
}

// NeedsHold is false if the buffers are plain slices, which the garbage collector keeps.
func (c *Call) NeedsHold() bool { return c.Src.NeedsHold() || c.Dst.NeedsHold() || c.Group != nil }

// Drop undoes a Hold that has succeeded.
func (c *Call) Drop() {
	c.Src.Drop()
	c.Dst.Drop()
	c.Group.Release()
}

// takeEqualBlocks is the fast path of checkBlocks, for two operands that do not overlap. It reports whether their
// lengths are right.
func (c *Call) takeEqualBlocks(s *coll.Shape, size int) bool {
	src, dst := c.Src.Size(), c.Dst.Size()
	block := min(src, dst)
	if s.SrcCut && s.DstCut {
		block = src / size
	}
	c.Count = elements(block, c.Type.Size)
	block = c.Count * c.Type.Size
	whole := func(cut bool) int {
		if cut {
			return block * size
		}
		return block
	}
	return src == whole(s.SrcCut) && dst == whole(s.DstCut)
}

// checkBlocks checks a call in which an operand has a block for each rank.
func (c *Call) checkBlocks(s *coll.Shape, rank, size int, gives, gets, same bool) (err error) {
	srcCut, dstCut := s.SrcCut && gives, s.DstCut && gets
	if s.Lengths == coll.Equal {
		err = c.divide(size, srcCut, dstCut)
	} else {
		err = c.count(s, size, srcCut, dstCut)
	}
	if err != nil || !gives || !gets {
		return err
	}
	srcFirst, srcCount := c.SrcBlock(rank)
	dstFirst, dstCount := c.DstBlock(rank)
	switch { // one buffer passed twice stands for the rank's own block of it
	case same && !srcCut:
		c.Src, srcCount = c.Part(c.Dst, dstFirst, dstCount), dstCount
	case same && !dstCut:
		c.Dst, dstCount = c.Part(c.Src, srcFirst, srcCount), srcCount
	}
	if !srcCut {
		srcCount = c.length(c.Src)
	}
	if !dstCut {
		dstCount = c.length(c.Dst)
	}
	if srcCount != dstCount || s.Lengths == coll.Equal && srcCut && dstCut && c.Src.Size() != c.Dst.Size() {
		return fmt.Errorf("dst has %d elements and src has %d, so this rank's block has %d in one and %d in the other",
			c.length(c.Dst), c.length(c.Src), c.ownLength(c.Dst, dstCut, dstCount, size), c.ownLength(c.Src, srcCut, srcCount, size))
	}
	some, _ := offload.Overlap(c.Dst, c.Src)
	_, aligned := offload.Overlap(c.Part(c.Dst, dstFirst, dstCount), c.Part(c.Src, srcFirst, srcCount))
	switch {
	case some && srcCut && dstCut && same && c.Counts != nil && !slices.Equal(c.Counts.Dst, c.Counts.Src):
		return errors.New("in place, dst and src need the same counts")
	case some && !same && (srcCut && dstCut || !aligned):
		return errOverlap
	}
	return nil
}

func (c *Call) ownLength(v offload.View, cut bool, count, size int) int {
	if cut && c.Counts == nil {
		return c.length(v) / size
	}
	return count
}

// divide finds the length of blocks that are all equally long.
func (c *Call) divide(size int, srcCut, dstCut bool) error {
	name, v := "dst", c.Dst
	switch {
	case srcCut:
		name, v = "src", c.Src
	case !dstCut:
		c.Count = c.length(c.Src) + c.length(c.Dst) // it has only one of them
		return nil
	}
	c.Count = c.length(v) / size
	if c.Count*size != c.length(v) {
		return fmt.Errorf("%s has %d elements, which is no multiple of the %d ranks", name, c.length(v), size)
	}
	return nil
}

// count checks the counts that the caller has given, and finds where each block starts.
func (c *Call) count(s *coll.Shape, size int, srcCut, dstCut bool) (err error) {
	n := c.Counts
	n.srcStarts, n.dstStarts, c.Count = n.srcStarts[:0], n.dstStarts[:0], 0
	if srcCut {
		n.srcStarts, err = starts(n.srcStarts, n.Src, size, "src", c.length(c.Src))
	}
	if dstCut && err == nil {
		n.dstStarts, err = starts(n.dstStarts, n.Dst, size, "dst", c.length(c.Dst))
	}
	if s.Lengths == coll.Known && err == nil {
		known := n.dstStarts
		if srcCut {
			known = n.srcStarts
		}
		c.Count, n.checksum = known[size], checksum(len(known), func(i int) int { return known[i] })
	}
	return err
}

func starts(into, counts []int, size int, name string, length int) ([]int, error) {
	if len(counts) != size {
		return into, fmt.Errorf("there are %d counts for %s, and %d ranks", len(counts), name, size)
	}
	if rank := slices.IndexFunc(counts, func(count int) bool { return count < 0 }); rank >= 0 {
		return into, fmt.Errorf("the count of rank %d for %s is %d", rank, name, counts[rank])
	}
	at := 0
	into = append(slices.Grow(into, size+1), 0)
	for _, count := range counts {
		if count > length-at {
			return into, fmt.Errorf("the counts for %s add up to more than its %d elements", name, length)
		}
		at += count
		into = append(into, at)
	}
	if at != length {
		return into, fmt.Errorf("the counts for %s add up to %d, and it has %d elements", name, at, length)
	}
	return into, nil
}

func checksum(n int, value func(i int) int) uint32 {
	const odd = 0x9e3779b97f4a7c15
	var sum uint64
	for i := range n {
		sum = (sum ^ sum>>29 + uint64(value(i)) + 1) * odd
	}
	return uint32(sum >> 32)
}
