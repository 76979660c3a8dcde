package communicator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// watchEvery is the time between two looks at the words of the plans that run on devices.
const watchEvery = 10 * time.Millisecond

// boundPlans is the plans that are bound on a communicator. No goroutine takes part in a run on devices, so while there
// are such plans, one watches them for lost peers and stalls. It also unmaps the operands of neighbours that have left.
type boundPlans struct {
	latest atomic.Pointer[boundPlan] // to have run

	mu       sync.Mutex
	all      []*boundPlan
	closed   bool
	stop     chan struct{} // nil unless the goroutine runs
	watching sync.WaitGroup
}

func (b *boundPlan) needsWatching() bool { return b.binding != nil || len(b.mapped.loans) > 0 }

// watchedPlan is that goroutine's state for one plan.
type watchedPlan struct {
	since   time.Duration // when a run was first found waiting, or 0
	listed  control.WaitState
	missing []int
	retired bool
}

func (p *boundPlans) add(b *boundPlan) error {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return fault.ErrClosed
	}
	p.all = append(p.all, b)
	if b.needsWatching() && p.stop == nil {
		stop := make(chan struct{})
		p.stop = stop
		p.watching.Go(func() { p.watch(stop) })
	}
	p.mu.Unlock()
	if cause := b.parent.Cause(); cause != nil {
		return cause
	}
	if cause := b.own.Cause(); cause != nil { // before it had its plan to tell
		b.own.failRelatives(cause)
	}
	return nil
}

func (p *boundPlans) remove(b *boundPlan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = slices.DeleteFunc(p.all, func(other *boundPlan) bool { return other == b })
	if p.stop != nil && !slices.ContainsFunc(p.all, (*boundPlan).needsWatching) {
		close(p.stop)
		p.stop = nil
	}
}

func (p *boundPlans) appendAll(plans []*boundPlan) []*boundPlan {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append(plans, p.all...)
}

// closeAll closes the plans' communicators, and takes no more.
func (p *boundPlans) closeAll() (err error) {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	for _, b := range p.appendAll(nil) {
		err = errors.Join(err, b.own.Close())
	}
	p.watching.Wait()
	return err
}

func (c *Comm) hasRelatives() bool { return c.serves.Load() != nil || len(c.plans.appendAll(nil)) > 0 }

// failRelatives passes a failure on from a communicator to its bound plans, and from one of those to its parent.
func (c *Comm) failRelatives(cause *fault.Fault) {
	if b := c.serves.Load(); b != nil {
		b.abort(cause)
		_ = b.parent.Fail(cause)
	}
	var failing sync.WaitGroup // each may wait for the other ranks to hear of it
	for _, b := range c.plans.appendAll(nil) {
		failing.Go(func() { _ = b.own.Fail(cause) })
	}
	failing.Wait()
}

func (p *boundPlans) watch(stop <-chan struct{}) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var plans []*boundPlan
	listed := map[*boundPlan]bool{}
	for running := true; running; {
		select {
		case <-stop:
			running = false
		case <-ticker.C:
		}
		plans = p.appendAll(plans[:0])
		for _, b := range plans {
			if running && b.needsWatching() && b.watch() {
				listed[b] = true
			}
		}
		clear(plans)
		for b := range listed {
			if !running || b.own.closing() || b.watched.since == 0 {
				b.watched.listed.End()
				delete(listed, b)
			}
		}
	}
}

// watch breaks the plan's communicator if a run waits for a rank that is gone, and reports whether it has listed the
// wait for a stall report.
func (b *boundPlan) watch() (listed bool) {
	c, w := b.own, &b.watched
	if c.acquire(context.Background()) != nil {
		return false
	}
	defer c.release()
	if b.binding == nil {
		b.unmapIfOver()
		return false
	}
	stuck := false
	if c.Err() == nil {
		w.missing, stuck = b.binding.Stuck(w.missing[:0])
	}
	if !stuck {
		w.since = 0
		b.retireIfLeft()
		return false
	}
	for i, rank := range w.missing {
		w.missing[i] = b.members[rank]
	}
	if member, lost := b.findLost(w.missing); lost {
		_ = c.Fail(c.Lost(member)) // the streams report it
		return false
	}
	now := backoff.Now()
	if w.since == 0 {
		w.since = now
	}
	if now-w.since < followAfter || len(w.missing) == 0 {
		return false
	}
	args := &b.plan.call
	c.watchdog.Follow(&w.listed, now-w.since, control.Wait{
		Watchdog: c.watchdog, Call: fmt.Sprintf("bound %s on %s (%s)", args.Name(), c.group.Name, args.Describe()), Missing: slices.Clone(w.missing),
	})
	return true
}

// findLost returns a member that has died, or that has left and without which a run that waits cannot end.
func (b *boundPlan) findLost(missing []int) (member int, lost bool) {
	c := b.own
	for member := range c.Size() {
		if member == c.Rank() || c.Alive(member) {
			continue
		}
		died := !c.env.Topology.Alive(c.group.Members[member]) && !c.board.Left(member)
		if died || b.binding.Aborted() {
			return member, true
		}
		if !slices.Contains(missing, member) {
			continue
		}
		// The member may have done its part and left since the words were read.
		again, _ := b.binding.Stuck(nil)
		if slices.ContainsFunc(again, func(rank int) bool { return b.members[rank] == member }) {
			return member, true
		}
	}
	return 0, false
}

// retireIfLeft unmaps the memory of members that have closed the plan.
func (b *boundPlan) retireIfLeft() {
	c, w := b.own, &b.watched
	for rank, member := range b.members {
		if !w.retired && c.board != nil && c.board.Left(member) && !c.board.Broken() {
			w.retired = b.binding.Retire(rank, c.Lost(member))
		}
	}
}
