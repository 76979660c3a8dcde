package intranode

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/shmem"
)

// Cores that share no cache are far apart: on different sockets, or on different dies of one. A core then takes so
// long to overwrite what the other has read that it is faster to pass data through memory. A virtual machine hides
// where its cores are, and ranks move, so they measure this from time to time.

// distance is what the members of a board know of how far apart they are. It is the same on all.
type distance struct {
	far   bool
	every int // the bytes between two measurements, or 0
	left  int // until the next
}

// measuredFrom is the least block that counts towards a measurement. The distance changes nothing for shorter ones.
const measuredFrom = bypassChunksFrom

// newDistance has the first measurement come early, but not in a communicator that moves next to nothing.
func newDistance(every int) distance { return distance{every: every, left: every / 32} }

// isDue counts a call that has taken a path, and reports whether the ranks are to measure after it.
func (d *distance) isDue(c *call.Call, path Path) bool {
	block := c.Count * c.Width()
	if block < measuredFrom || d.every == 0 || path == Declined || path == OneGPU || path == EachGPU {
		return false
	}
	d.left -= block
	return d.left <= 0
}

// probeData is what a measurement writes. Nothing changes it.
var probeData [shmem.ProbeSize]byte

// measureDistance has each rank pass data to another through the cache and past it. Since a writer and its reader work
// at the same time in a call, the slower of the two counts.
// Cost: ten rounds, and a few tens of microseconds.
func (r *Runner) measureDistance(ctx context.Context, c *call.Call) error {
	r.firstRound = false // a run through a queue has had none, and its signature has been compared
	// Ranks that are close in number may be on one core or die, and so may those that are a power of two apart.
	own, sources := r.board.Probe(r.rank), slices.Compact([]int{(r.rank + 1) % r.size, (r.rank + r.size/2) % r.size})
	read := func() {
		for _, member := range sources {
			touch(r.board.Probe(member))
		}
	}
	if err := r.laterRound(ctx, c); err != nil { // after it, nobody reads what the call has published
		return err
	}
	read()
	least := [...]time.Duration{overShared: math.MaxInt64, pastCache: math.MaxInt64}
	for _, how := range [...]stores{overShared, pastCache, overShared, pastCache} {
		writing, err := r.timeAfterRound(ctx, c, func() { how.copy(own, probeData[:]) })
		if err != nil {
			return err
		}
		reading, err := r.timeAfterRound(ctx, c, read)
		if err != nil {
			return err
		}
		least[how] = min(least[how], max(writing, reading/time.Duration(len(sources))))
	}
	return r.agreeOnDistance(ctx, c, least[overShared] > least[pastCache]*3/2)
}

func (r *Runner) timeAfterRound(ctx context.Context, c *call.Call, step func()) (time.Duration, error) {
	if err := r.laterRound(ctx, c); err != nil {
		return 0, err
	}
	began := r.now()
	step()
	return r.now() - began, nil
}

// agreeOnDistance takes the ranks to be far apart if at least half of them have found so.
func (r *Runner) agreeOnDistance(ctx context.Context, c *call.Call, far bool) error {
	*(*bool)(r.board.NextSlot().Body()) = far
	if err := r.laterRound(ctx, c); err != nil {
		return err
	}
	votes := 0
	for _, s := range r.board.Slots() {
		if *(*bool)(s.Body()) {
			votes++
		}
	}
	r.distance.far, r.distance.left = 2*votes >= r.size, r.distance.every
	return nil
}

// touch reads each cache line of b.
//
//go:noinline
func touch(b []byte) (sum byte) {
	for i := 0; i < len(b); i += cacheLine {
		sum ^= b[i]
	}
	return sum
}
