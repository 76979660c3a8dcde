package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// reportWait bounds how long a failing call waits for the histories to be logged. Their survey gives a rank the plane's patience.
func (p *Plane) reportWait() time.Duration { return p.patience() * 3 / 2 }

// historyReport is a member's part in logging the histories of a communicator that a mismatch or a deadline has broken.
// The member that the fault names asks for them. Hosts may have different faults, so each member grants the report to the
// first that asks it, and the grant of the lowest one counts. That member may exit once the histories are logged, before
// another claim has reached it. So the logger first tells all that have replied, and from then on they grant only its claim.
type historyReport struct {
	granted atomic.Uint64 // the first claim
	logged  atomic.Uint64 // the claim of the member that has logged, or 0

	logging sync.Once
	logger  int // the member that logs, once logging is done

	starting sync.Once
	progress announcement
}

// grantReport returns the claim that this rank has granted, which is the given one if it is the first. w may be nil.
func (w *Watchdog) grantReport(claim uint64) uint64 {
	if w == nil || claim == 0 {
		return 0
	}
	w.histories.granted.CompareAndSwap(0, claim)
	return cmp.Or(w.histories.logged.Load(), w.histories.granted.Load())
}

func (w *Watchdog) noteMissing(missing []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.missing = append(w.missing[:0], missing[:min(len(missing), maxListed)]...)
}

// ReportHistories has the members' histories logged, once for all of them, if a mismatch or a deadline has broken the
// communicator. It waits briefly for that, since the program may exit as soon as it has its error.
func (w *Watchdog) ReportHistories(cause *fault.Fault) {
	g, r := w.group, &w.histories
	other, isMismatch := cause.Other()
	isAsked := g.Rank < overlay.Direct || isMismatch && g.Rank == other
	switch {
	case !errors.Is(cause, fault.ErrMismatch) && !errors.Is(cause, context.DeadlineExceeded):
		return
	case cause.Rank < 0 || cause.Rank >= g.Size() || g.Size() == 1:
		return
	case !isAsked && g.Rank != cause.Rank:
		return // not all members may connect to one
	}
	r.starting.Do(func() {
		r.progress = announcement{backoff.Now(), w.plane.deliver(func() {
			logger := cause.Rank
			if logger == g.Rank {
				logger = w.logHistoriesOnce(cause)
			}
			if logger != g.Rank && isAsked {
				w.awaitLogger(logger, cause)
			}
		})}
	})
	r.progress.await(w.plane.reportWait())
}

// awaitLogger waits until a member has logged the histories. If the report has been granted to another member, it waits for that one.
func (w *Watchdog) awaitLogger(member int, cause *fault.Fault) {
	p, g := w.plane, w.group
	request := message{kind: awaitHistories, context: g.Context, body: cause.Encode()}
	reply := p.askRouted(g.Members[member], request, p.reportWait())
	if logger := w.claimant(reply.number, member); reply.kind == ack && logger != member {
		p.askRouted(g.Members[logger], request, p.reportWait())
	}
}

// claimOf returns the number with which a member claims the report. It is never 0.
func claimOf(member int) uint64 { return uint64(member) + 1 }

// claimant returns the member that has made a claim, or fallback if the number is no member's claim.
func (w *Watchdog) claimant(claim uint64, fallback int) int {
	if claim == 0 || claim > uint64(w.group.Size()) {
		return fallback
	}
	return int(claim) - 1
}

// logHistoriesOnce logs the histories unless another member does, and returns the member that does.
func (w *Watchdog) logHistoriesOnce(cause *fault.Fault) int {
	g, r := w.group, &w.histories
	r.logging.Do(func() {
		w.mu.Lock()
		suspects := slices.Clone(w.missing)
		w.mu.Unlock()
		if other, isMismatch := cause.Other(); isMismatch && other >= 0 && other < g.Size() {
			suspects = []int{other}
		}
		lowest := make([]int, min(g.Size(), overlay.Direct))
		for member := range lowest {
			lowest[member] = member
		}
		all := w.askHistories(w.toCompare(suspects, lowest), w.plane.patience(), claimOf(g.Rank)).result()
		r.logger = w.claimant(cmp.Or(r.logged.Load(), all.granted), g.Rank)
		attribute := all.attribute()
		if r.logger != g.Rank || attribute == nil {
			return
		}
		w.plane.cfg.Logger.Warn(g.Name+" is broken: "+cause.Error(), attribute...)
		logged := message{kind: historiesLogged, context: g.Context, number: claimOf(g.Rank)}
		for _, told := range w.askEach(slices.Collect(maps.Keys(all.byMember)), w.plane.patience(), logged) {
			told.result()
		}
	})
	return r.logger
}
