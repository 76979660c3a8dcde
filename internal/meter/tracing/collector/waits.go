package collector

import (
	"cmp"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

// blame is a rank's part in the waiting.
type blame struct {
	waited time.Duration // for other ranks
	caused time.Duration // the sum of their waits for it
	late   time.Duration // the same, with only the longest wait of each collective
	delays int           // how many calls of theirs those are
}

// charge records that a call of one rank has waited for another. The caller holds the lock.
func (c *Collector) charge(waiter int, k *call, awaited int, waited time.Duration) {
	k.Awaited, k.waited, k.known = int32(awaited), waited, true
	if awaited == waiter {
		return
	}
	c.totalOf(k.shape, k.Bytes).waited += waited
	c.ranks[waiter].waited += waited
	c.ranks[awaited].caused += waited
	c.ranks[awaited].delays++
}

// collectiveID is the same for the members' calls of one collective.
type collectiveID struct {
	job     uint32
	context uint64
	seq     int64
}

// arrival is one member's call. Its times are the collector's.
type arrival struct {
	rank       int
	begin, end int64
	call       *call
}

// arrivals holds the calls of the collectives that not all members have reported. Some never will, so when there have been limit
// more, the older ones are forgotten.
type arrivals struct {
	limit        int
	newer, older map[collectiveID][]arrival
	added        int // to newer
}

// add returns the calls of all members if this is the last of them.
func (a *arrivals) add(id collectiveID, members int, one arrival) (all []arrival) {
	if a.newer == nil || a.added >= a.limit {
		a.newer, a.older, a.added = map[collectiveID][]arrival{}, a.newer, 0
	}
	home := a.newer
	if a.older[id] != nil {
		home = a.older
	}
	a.added++
	home[id] = append(home[id], one)
	all = home[id]
	if len(all) < members {
		return nil
	}
	delete(home, id)
	return all
}

// arrive adds a member's call of a collective. Once all are there, each is charged to the last member that has arrived
// before it ended. The caller holds the lock.
func (c *Collector) arrive(rank int, k *call) {
	offset := c.ranks[rank].clock.convert(k.Begin) - k.Begin
	id := collectiveID{k.track.job, k.track.Context, k.Number}
	all := c.arrivals.add(id, k.track.Size, arrival{rank, k.Begin + offset, k.End + offset, k})
	slices.SortFunc(all, func(a, b arrival) int { return cmp.Compare(a.begin, b.begin) })
	var doubt int64
	for _, a := range all {
		doubt = max(doubt, 2*c.ranks[a.rank].clock.uncertainty())
	}
	charged := tracing.NoRank
	for _, a := range all {
		after, _ := slices.BinarySearchFunc(all, a.end+doubt+1, func(a arrival, t int64) int { return cmp.Compare(a.begin, t) })
		last := all[after-1]
		a.call.known = true
		// Between two clocks, a wait that is within their uncertainty may be none.
		waited := min(last.begin, a.end) - a.begin
		if mine, theirs := c.ranks[a.rank].clock, c.ranks[last.rank].clock; waited > 0 && (mine == theirs || waited > mine.uncertainty()+theirs.uncertainty()) {
			c.charge(a.rank, a.call, last.rank, time.Duration(waited))
			if last.rank != charged { // the first to wait for a rank has waited longest
				c.ranks[last.rank].late += time.Duration(waited)
				charged = last.rank
			}
		}
	}
}

// blames returns each rank's blame, including that for the calls which have not finished. The caller holds the lock.
func (c *Collector) blames() []blame {
	all := make([]blame, len(c.ranks))
	for i := range c.ranks {
		all[i] = c.ranks[i].blame
	}
	longest := make([]time.Duration, len(c.ranks))
	for i := range c.ranks {
		for _, u := range c.ranks[i].unfinished {
			for _, awaited := range u.Awaited {
				share := u.Waited / time.Duration(len(u.Awaited))
				all[i].waited += share
				all[awaited].caused += share
				all[awaited].delays++
				longest[awaited] = max(longest[awaited], u.Waited)
			}
		}
	}
	for i := range all {
		all[i].late += longest[i]
	}
	return all
}

// totalKey is a row of the summary.
type totalKey struct {
	name      string
	queued    bool
	sizeClass int
}

type total struct {
	tracing.Total
	waited time.Duration
}

// totalOf returns the total of the calls with a name and about a size. The caller holds the lock.
func (c *Collector) totalOf(d *tracing.Description, bytes int64) *total {
	key := totalKey{d.Name, d.Class == tracing.Queued, tracing.SizeClass(bytes)}
	if c.totals[key] == nil {
		c.totals[key] = new(total)
	}
	return c.totals[key]
}
