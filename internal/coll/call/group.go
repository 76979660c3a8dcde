package call

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload"
)

// MaxGroup is the most pairs of buffers in one call.
const MaxGroup = 1 << 16

// Group is the buffers of a fused call, whose operands are the lists of them. It is released when no copy of that call is
// left, in a plan or in one of its runs. It is safe for concurrent use.
type Group struct {
	dsts, srcs []offload.View
	dst, src   offload.View // the operands
	inPlace    bool         // some buffer is reduced in place
	checksum   uint32       // of the lengths
	lists      *lists       // apart, so that they can be released when the group is garbage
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
	Serial       uint64 // no other listing of the rank has it
	Release      func()
}

// Fuse makes the call's operands the lists of some buffers, after checking those. It does not keep the slices.
func (c *Call) Fuse(dsts, srcs []offload.View) error {
	if err := c.checkGroup(dsts, srcs); err != nil {
		return err
	}
	l := new(lists)
	g := &Group{dsts: slices.Clone(dsts), srcs: slices.Clone(srcs), lists: l}
	g.checksum = checksum(len(srcs), func(i int) int { return srcs[i].Size() })
	for i, src := range srcs {
		_, same := offload.Overlap(dsts[i], src)
		g.inPlace = g.inPlace || same
	}
	g.src = track(&l.src, srcs)
	g.dst = g.src
	if !slices.Equal(dsts, srcs) {
		g.dst = track(&l.dst, dsts)
	}
	runtime.AddCleanup(g, (*lists).release, l)
	c.use(g)
	return nil
}

func track(l *offload.List, buffers []offload.View) offload.View {
	l.Grow(len(buffers))
	for _, v := range buffers {
		l.Extend(v)
	}
	v := l.View()
	l.Track()
	return v
}

func (c *Call) use(g *Group) { c.Group, c.Dst, c.Src, c.InPlace = g, g.dst, g.src, g.inPlace }

func (c *Call) checkGroup(dsts, srcs []offload.View) error {
	switch {
	case len(dsts) != len(srcs):
		return fmt.Errorf("dsts has %d buffers and srcs has %d", len(dsts), len(srcs))
	case len(srcs) > MaxGroup:
		return fmt.Errorf("there are %d buffers, and one call takes at most %d", len(srcs), MaxGroup)
	}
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

// Listing returns the listing of one of the call's operands. It calls publish until that has once returned one.
func (g *Group) Listing(v offload.View, publish func() (Listing, bool)) (Listing, bool) {
	l := g.lists
	l.mu.Lock()
	defer l.mu.Unlock()
	listing, ok := l.listings[v]
	if ok {
		return listing, true
	}
	if listing, ok = publish(); ok {
		if l.listings == nil {
			l.listings = map[offload.View]Listing{}
		}
		l.listings[v] = listing
	}
	return listing, ok
}

// release may be called again.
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
