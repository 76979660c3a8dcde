package collector

import (
	"cmp"
	"slices"
	"time"
)

// blame is a rank's part in the waiting.
type blame struct {
	waited coverage      // the time in which it has waited for other ranks
	late   coverage      // that in which any of them has waited for it
	caused time.Duration // the sum of their waits for it
	delays int           // how many calls of theirs those are
}

func newBlame(ranks int) blame {
	limit := min(max(1<<18/ranks, 16), 4096)
	return blame{waited: coverage{limit: limit}, late: coverage{limit: limit}}
}

// charge records that a call of one rank has waited for another, between two of the collector's times. The caller holds the lock.
func (c *Collector) charge(waiter int, k *call, awaited int, from, to int64) {
	k.Awaited, k.waited, k.known = int32(awaited), time.Duration(to-from), true
	if awaited != waiter {
		c.totalOf(k.shape, k.Bytes).waited += k.waited
		addWait(&c.ranks[waiter].blame, &c.ranks[awaited].blame, interval{from, to})
	}
}

func addWait(waiter, awaited *blame, wait interval) {
	waiter.waited.add(wait)
	awaited.late.add(wait)
	awaited.caused += time.Duration(wait.to - wait.from)
	awaited.delays++
}

// blames returns each rank's blame, including that for the calls which have not finished. The caller holds the lock.
func (c *Collector) blames() []blame {
	all := make([]blame, len(c.ranks))
	for i := range c.ranks {
		b := c.ranks[i].blame
		b.waited.recent, b.late.recent = slices.Clone(b.waited.recent), slices.Clone(b.late.recent)
		all[i] = b
	}
	for i := range c.ranks {
		r := &c.ranks[i]
		for _, u := range r.unfinished {
			now := r.clock.convert(r.last)
			for _, awaited := range u.Awaited {
				addWait(&all[i], &all[awaited], interval{now - int64(min(u.Waited, r.idle)), now})
			}
		}
	}
	return all
}

type interval struct{ from, to int64 }

// coverage measures the union of intervals that come in about the order of their times. It keeps only the latest, so one that comes
// very late counts in full.
type coverage struct {
	total  time.Duration
	limit  int
	recent []interval // in ascending order, with gaps between them
}

func (c *coverage) add(in interval) {
	first, _ := slices.BinarySearchFunc(c.recent, in.from, func(known interval, t int64) int { return cmp.Compare(known.to, t) })
	end := first
	for ; end < len(c.recent) && c.recent[end].from <= in.to; end++ {
		known := c.recent[end]
		in = interval{min(in.from, known.from), max(in.to, known.to)}
		c.total -= time.Duration(known.to - known.from)
	}
	c.total += time.Duration(in.to - in.from)
	c.recent = slices.Replace(c.recent, first, end, in)
	if len(c.recent) > c.limit {
		c.recent = slices.Delete(c.recent, 0, c.limit/2)
	}
}
