package launch

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// A crew is the ranks of one host, and all the processes that they start. It takes
// over the children of its process, and decides nothing: it obeys and reports.
type crew struct {
	spawner *spawner
	tell    func(report)

	waiting  []seat      // not yet started
	live     map[int]int // process ID to rank, until reaped
	phase    phase
	starting bool
	prompted bool // the ranks have been told to end
	adopts   bool // orphaned descendants become our children
}

// runCrew returns when no process is left. Their output may still be on its way.
// The calling goroutine stays locked to its thread.
func runCrew(s *spawner, orders <-chan order, tell func(report)) {
	// The kernel kills a rank when the thread that started it exits, so every
	// rank is started from this one, which outlasts them all.
	runtime.LockOSThread()
	c := &crew{spawner: s, tell: tell, waiting: s.seats, live: make(map[int]int), adopts: adoptOrphans()}
	c.enter(ready)
	c.watch(orders)
	s.stopStreams()
	c.enter(cleared)
}

func (c *crew) enter(p phase) {
	if c.phase < p {
		c.phase = p
		c.tell(report{Kind: reportPhase, Phase: p})
	}
}

func (c *crew) watch(orders <-chan order) {
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)
	always := make(chan struct{})
	close(always)
	for {
		var (
			start   <-chan struct{}
			recheck <-chan time.Time
		)
		switch {
		case len(c.waiting) > 0:
			if c.starting {
				start = always
			}
		case len(c.live) > 0:
			c.enter(started)
		case !c.anyProcessLeft():
			return
		default:
			c.enter(idle)
			if !c.adopts {
				recheck = time.After(sweepInterval)
			}
		}

		select {
		case <-start:
			c.startRank()
		case <-childExited:
			c.reapRanks()
		case <-recheck:
		case o := <-orders:
			c.obey(o)
			if o.Kind == orderKill {
				return
			}
		}
	}
}

func (c *crew) obey(o order) {
	if o.Kind >= orderInterrupt {
		c.reapRanks() // those that have ended did so by themselves
		c.waiting, c.prompted = nil, true
	}
	switch o.Kind {
	case orderStart:
		c.starting = true
	case orderSignal:
		c.signalRanks(o.Signal)
	case orderInterrupt:
		c.signalRanks(o.Signal)
		c.signalRanks(syscall.SIGCONT)
	case orderTerminate:
		c.terminate()
	case orderKill:
		c.signalRanks(syscall.SIGKILL)
		killAll(os.Getpid(), func() { c.reapRanks() })
	}
}

func (c *crew) startRank() {
	local, rank := len(c.spawner.seats)-len(c.waiting), c.waiting[0].Rank
	c.waiting = c.waiting[1:]
	pid, err := c.spawner.start(local)
	if err != nil {
		c.waiting = nil
		c.tell(report{Kind: reportNotStarted, Rank: rank, Status: startStatus(err), Text: err.Error()})
		return
	}
	c.live[pid] = rank
}

// reapRanks collects the children that have ended, and reports whether any
// others remain.
func (c *crew) reapRanks() bool {
	return reap(func(pid int, status syscall.WaitStatus) {
		if rank, ok := c.live[pid]; ok {
			delete(c.live, pid)
			c.tell(report{Kind: reportExit, Rank: rank, Status: int(status), Prompted: c.prompted})
		}
	})
}

func (c *crew) anyProcessLeft() bool {
	if c.reapRanks() {
		return true
	}
	return !c.adopts && len(jobProcesses(os.Getpid())) > 0
}

// terminate sends SIGTERM to every process, and wakes stopped ones so that they
// can act on it.
func (c *crew) terminate() {
	all := jobProcesses(os.Getpid())
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		c.signalRanks(sig)
		for _, p := range all {
			if _, inRankGroup := c.live[p.group]; !inRankGroup {
				_ = syscall.Kill(p.pid, sig)
			}
		}
	}
}

// signalRanks signals the process group of each rank that has not been reaped,
// and whose ID therefore cannot have been reused.
func (c *crew) signalRanks(sig syscall.Signal) {
	for pid := range c.live {
		_ = syscall.Kill(-pid, sig)
	}
}
