package communicator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// siblings holds the open communicators of one rank. The world closes the others.
type siblings struct {
	world  *Comm
	ended  atomic.Pointer[fault.Fault] // set by EndJob
	killed atomic.Bool

	mu   sync.Mutex
	open map[*Comm]bool // all but the world; nil once that is closing
}

func (s *siblings) list() []*Comm {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.open))
}

// add reports false if the world is closing.
func (s *siblings) add(c *Comm) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		s.open[c] = true
	}
	return s.open != nil
}

func (s *siblings) remove(c *Comm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, c)
}

// takeAll returns the communicators, and makes every later add fail.
func (s *siblings) takeAll() []*Comm {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.Collect(maps.Keys(s.open))
	s.open = nil
	return all
}

// Close leaves the communicator. For the world it also closes all others, and leaves the job. Later
// calls do nothing.
func (c *Comm) Close() (err error) {
	if !c.Valid() {
		return nil
	}
	c.closeOnce.Do(func() { err = c.CallError("close", c.close()) })
	return err
}

func (c *Comm) close() error {
	if c.group.Context != group.WorldContext {
		defer c.siblings.remove(c)
		return c.leave()
	}
	var errs []error
	for _, other := range c.siblings.takeAll() {
		errs = append(errs, other.Close())
	}
	errs = append(errs, c.leave())
	if c.env.Probes != nil {
		c.env.Probes.Close()
	}
	if c.env.Windows != nil {
		errs = append(errs, c.env.Windows.Close())
	}
	return errors.Join(append(errs, c.env.Job.Close())...)
}

// leave ends all calls on the communicator, and frees what it holds. Collectives that have not
// finished fail, on all ranks.
func (c *Comm) leave() error {
	var listed control.WaitState
	c.watchdog.Block(&listed, closeWait{c})
	defer listed.End()
	plansErr := c.plans.closeAll()
	c.references.Close()
	if b := c.serves.Load(); b != nil {
		b.end()
	}
	c.endTurns()
	undelivered := c.finishSends()
	c.messages.Close()
	c.references.Wait()
	if b := c.serves.Load(); b != nil {
		b.mapped.unmap()
	}
	err := errors.Join(plansErr, undelivered, c.closeBoard(), c.enqueuer.close())
	c.watchdog.Close()
	c.worker.stop()
	if c.intranode != nil {
		c.intranode.Close()
	}
	c.scheduler = nil
	if c.track != nil {
		c.track.Close()
	}
	return err
}

// finishSends waits for the sends that have been started, until CloseWait has passed in which none of them
// has advanced. It returns an error if some are then left, or have failed without any call having said so.
func (c *Comm) finishSends() error {
	e, pending := c.env.Endpoint, c.messages.StartedSends()
	var w p2p.Waiter
	w.Expect(len(pending))
	for _, r := range pending {
		if !e.Watch(r, &w) {
			w.Notify(false)
		}
	}
	ctx, written, lastAdvance := context.Background(), int64(0), backoff.Now()
	for c.Err() == nil {
		before := len(pending)
		pending = slices.DeleteFunc(pending, (*p2p.Request).Done)
		if n := c.messages.Written(); n != written || len(pending) < before {
			written, lastAdvance = n, backoff.Now()
		}
		switch {
		case len(pending) == 0:
			return c.failedSends()
		case backoff.Now()-lastAdvance > control.CloseWait:
			return c.unreceived(pending)
		}
		_ = e.Poll(ctx, &w) || e.Park(ctx, &w, backoff.MaxSleep)
	}
	return nil // the sends have failed with the communicator
}

// failedSends is for a communicator that is not broken, which a wait for a failed send would have made it.
func (c *Comm) failedSends() error {
	count, ranks := c.messages.FailedSends()
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%d of the sends that were started to %s had not been received when the receiver closed or was lost: %w",
		count, ranklist.Phrase(c.membersOf(ranks)), fault.ErrPeerLost)
}

func (c *Comm) unreceived(sends []*p2p.Request) error {
	return fmt.Errorf("%d of the sends that were started to %s had not been received after %v, and were given up",
		len(sends), ranklist.Phrase(c.receiversOf(sends)), control.CloseWait)
}

// receiversOf returns the members that some sends are for, in ascending order.
func (c *Comm) receiversOf(sends []*p2p.Request) []int {
	ranks := make([]int, len(sends))
	for i, r := range sends {
		ranks[i] = r.Peer
	}
	return c.membersOf(ranks)
}

// membersOf returns the members that are some ranks of the job, once each and in ascending order.
func (c *Comm) membersOf(ranks []int) []int {
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = c.group.Member(rank)
	}
	slices.Sort(members)
	return slices.Compact(members)
}

// closeWait is a Close as the control plane sees it.
type closeWait struct{ *Comm }

func (c closeWait) Over() bool { return false }

func (c closeWait) Describe() control.Wait {
	return c.watchdog.CloseWaiting(c.receiversOf(c.messages.StartedSends()))
}
