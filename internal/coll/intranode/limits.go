package intranode

import (
	"math"

	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
)

const (
	line = 64
	// bypassFrom is the size from which a result would only push other data out of the cache.
	bypassFrom = 8 << 20
	// checkEvery is how many bytes a rank works through between looks at its context.
	checkEvery = 4 << 20
)

// limits are sizes in bytes. They come from what all ranks of a group have in common.
type limits struct {
	enabled    bool
	tiny       int // vectors up to which a call is one post in the flag's own lines
	slicedFrom int // vectors from which each rank folds a slice
	sharedFrom int // vectors from which shared buffers are read in place
	whole      int // what a rank posts in a round when every rank folds everything
	slice      int // what it posts for each rank in a round otherwise
	chunk      int // what it moves between a device and the host at a time
}

func newLimits(g *job.Group) limits {
	j, ranks := g.Job, g.Size()
	// Ranks that each have a core go in small steps, which stay in its cache. Those that
	// share cores take turns as seldom as they can.
	post := min(64<<10, g.Board.SlotSize())
	if j.Crowded {
		post = g.Board.SlotSize()
	}
	l := limits{enabled: true, slicedFrom: 64 << 10 / ranks, sharedFrom: 4 << 10, chunk: costmodel.Chunk}
	if ranks == 2 {
		l.sharedFrom = 128 << 10 // below that, trading copies costs less than a second round
	}
	if j.Slab > 0 {
		post, l.chunk, l.sharedFrom = min(j.Slab, post), 4*j.Slab, 1
	}
	l.whole = post
	l.slice = min(max(post/ranks, min(post, 8<<10)), g.Board.SlotSize()/ranks)
	if l.slice > line {
		l.slice -= l.slice % line
	}
	switch j.Algorithm {
	case settings.Whole:
		l.slicedFrom, l.sharedFrom = math.MaxInt, math.MaxInt
	case settings.Sliced:
		l.slicedFrom, l.sharedFrom = 0, 1
	case settings.Doubling, settings.Halving, settings.Direct, settings.Hierarchical:
		l.enabled = false
	}
	l.tiny = min(toLine+line, l.whole, l.slicedFrom-1, l.sharedFrom-1)
	return l
}
