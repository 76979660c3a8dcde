package collector

import (
	"cmp"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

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
	for _, a := range all {
		after, _ := slices.BinarySearchFunc(all, a.end+doubt+1, func(a arrival, t int64) int { return cmp.Compare(a.begin, t) })
		last := all[after-1]
		a.call.known = true
		// Between two clocks, a wait that is within their uncertainty may be none.
		waited := min(last.begin, a.end) - a.begin
		if mine, theirs := c.ranks[a.rank].clock, c.ranks[last.rank].clock; waited > 0 && (mine == theirs || waited > mine.uncertainty()+theirs.uncertainty()) {
			c.charge(a.rank, a.call, last.rank, a.begin, a.begin+waited)
		}
	}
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
