package call

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/gompirun/gompi/internal/offload"
)

// MaxGroup is the most pairs of buffers in one call.
const MaxGroup = 1 << 16

// Group is the buffers of a fused call, whose operands are the lists of them. It is safe for concurrent use.
type Group struct {
	buffers  int
	checksum uint32 // of their lengths
	*lists          // apart, so that they can be released when the group is garbage
}

type lists struct {
	dst, src offload.List // dst is empty if all buffers are reduced in place

	mu       sync.Mutex
	listings map[offload.View]Listing
}

// Listing is shared memory in which a rank tells its neighbours where the parts of a list are.
type Listing struct {
	Offset, Size int64 // in the segment
	Parts        int
	Release      func()
}

// Fuse makes the call's operands the lists of some buffers, after checking those. Unless it returns an error, the caller
// then calls Release or Keep on the call's Group.
func (c *Call) Fuse(dsts, srcs []offload.View) error {
	if err := c.checkGroup(dsts, srcs); err != nil {
		return err
	}
	g, inPlace := &Group{buffers: len(srcs), lists: new(lists)}, true
	for i, src := range srcs {
		_, same := offload.Overlap(dsts[i], src)
		c.InPlace, inPlace = c.InPlace || same, inPlace && (dsts[i] == src || src.Size() == 0)
		g.src.Extend(src)
	}
	g.checksum = checksum(len(srcs), func(i int) int { return srcs[i].Size() })
	g.src.Track()
	c.Group, c.Src, c.Dst = g, g.src.View(), g.src.View()
	if !inPlace {
		for _, dst := range dsts {
			g.dst.Extend(dst)
		}
		g.dst.Track()
		c.Dst = g.dst.View()
	}
	return nil
}

func (c *Call) checkGroup(dsts, srcs []offload.View) error {
	for i, src := range srcs {
		if err := src.Readable(); err != nil {
			return fmt.Errorf("srcs[%d]: %w", i, err)
		}
		if err := dsts[i].Writable(); err != nil {
			return fmt.Errorf("dsts[%d]: %w", i, err)
		}
		if dsts[i].Size() != src.Size() {
			return fmt.Errorf("dsts[%d] has %d elements and srcs[%d] has %d", i, c.length(dsts[i]), i, c.length(src))
		}
	}
	if dst, other, found := offload.FindOverlap(dsts, srcs); found {
		name := map[bool]string{false: "srcs", true: "dsts"}[other.IsDst]
		return fmt.Errorf("dsts[%d] overlaps %s[%d]: a destination may only be exactly its own source", dst.Index, name, other.Index)
	}
	return nil
}

// CheckGroupSize returns an error unless a fused call takes so many destinations and sources.
func CheckGroupSize(dsts, srcs int) error {
	switch {
	case dsts != srcs:
		return fmt.Errorf("dsts has %d buffers and srcs has %d", dsts, srcs)
	case srcs > MaxGroup:
		return fmt.Errorf("there are %d buffers, and one call takes at most %d", srcs, MaxGroup)
	}
	return nil
}

// Listing returns the listing of one of the call's operands. It calls publish until that has once returned one.
func (g *Group) Listing(v offload.View, publish func() (Listing, bool)) (Listing, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	l, ok := g.listings[v]
	if ok {
		return l, true
	}
	if l, ok = publish(); ok {
		if g.listings == nil {
			g.listings = map[offload.View]Listing{}
		}
		g.listings[v] = l
	}
	return l, ok
}

// Release ends the use of the group, whose call has ended.
func (g *Group) Release() { g.release() }

// Keep has the group released when no copy of its call is left, in a plan or in one of its runs.
func (g *Group) Keep() { runtime.AddCleanup(g, (*lists).release, g.lists) }

func (l *lists) release() {
	l.dst.Untrack()
	l.src.Untrack()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, listing := range l.listings {
		listing.Release()
	}
	l.listings = nil
}
