package call

import (
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
)

// MaxGroup is the most pairs of buffers in one call.
const MaxGroup = 1 << 16

// Group is the buffers of a fused call, whose operands are the lists of them. It counts references: one of
// the plan or the Groups that has made it, and one of each run. If that plan is never closed, the group is released when it
// is garbage. It is safe for concurrent use.
type Group struct {
	references atomic.Int64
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
	g.references.Store(1)
	runtime.AddCleanup(g, (*lists).release, l)
	c.use(g)
	return nil
}

// Acquire takes a reference, and reports false if the last one has been released. g may be nil.
func (g *Group) Acquire() bool {
	for g != nil {
		n := g.references.Load()
		if n == 0 || g.references.CompareAndSwap(n, n+1) {
			return n > 0
		}
	}
	return true
}

// Release gives up a reference. It neither waits nor calls the driver. g may be nil.
func (g *Group) Release() {
	if g != nil && g.references.Add(-1) == 0 {
		g.lists.release()
	}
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
	if err := allUsable(dsts, srcs); err != nil {
		return err
	}
	for i, src := range srcs {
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

// allUsable is Call.Usable for the buffers of a group. An empty one is no part of its lists, and so is never used.
func allUsable(dsts, srcs []offload.View) error {
	for i, src := range srcs {
		if err := src.Readable(); err != nil && src.Size() > 0 {
			return fmt.Errorf("srcs[%d]: %w", i, err)
		}
		if err := dsts[i].Writable(); err != nil && dsts[i].Size() > 0 {
			return fmt.Errorf("dsts[%d]: %w", i, err)
		}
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
