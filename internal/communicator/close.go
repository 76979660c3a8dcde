package communicator

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/p2p"
)

// siblings holds the open communicators of one rank other than the world, which closes them.
type siblings struct {
	mu   sync.Mutex
	open map[*Comm]bool // nil once the world is closing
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
	return errors.Join(append(errs, c.leave(), c.env.Job.Close())...)
}

// leave ends all calls on the communicator, and frees what it holds. Collectives that have not
// finished fail, on all ranks.
func (c *Comm) leave() error {
	c.references.Close()
	c.endTurns()
	c.references.Wait()
	c.endTransfers()
	err := c.closeBoard()
	c.watchdog.Close()
	c.worker.stop()
	if c.intranode != nil {
		c.intranode.Close()
	}
	c.scheduler = nil
	return err
}

// endTransfers gives the sends that nobody has waited for some time to finish, and then cancels all
// transfers that are left.
func (c *Comm) endTransfers() {
	m := c.env.Messenger
	pending := m.Pending(c.group.Context)
	var wait p2p.Wait
	var watched control.WaitState
	defer watched.End()
	describe := func() string { return "close on " + c.group.Name }
	for _, d := range pending {
		for peer, sending := d.Receiver(); sending && !d.Ended(); {
			if !wait.Poll(m) {
				continue
			}
			waited, missing := wait.Elapsed(), []int{c.group.Member(peer)}
			if waited > control.CloseWait || c.Err() != nil || c.watchdog.WatchMessage(&watched, waited, missing, describe) != nil {
				break
			}
			wait.Sleep(m, false)
		}
	}
	for _, d := range pending {
		m.CancelDetached(d)
	}
}
