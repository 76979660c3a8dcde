package launch

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// A rankRunner is the ranks of one host, and all the processes that they start. It takes
// over the children of its process, and decides nothing: it obeys and reports.
type rankRunner struct {
	spawner    *spawner
	sendReport func(report)

	waiting     []rankSpec  // not yet started
	live        map[int]int // process ID to rank, until reaped
	phase       phase
	starting    bool
	signalled   bool // the ranks have been told to end
	isSubreaper bool // orphaned descendants become our children
}

// runRanks returns when no process is left. Their output may still be on its way.
// The calling goroutine stays locked to its thread.
func runRanks(s *spawner, commands <-chan command, sendReport func(report)) {
	// The kernel kills a rank when the thread that started it exits, so every
	// rank is started from this one, which outlasts them all.
	runtime.LockOSThread()
	c := &rankRunner{spawner: s, sendReport: sendReport, waiting: s.ranks, live: make(map[int]int), isSubreaper: becomeSubreaper()}
	c.enter(phaseReady)
	c.watch(commands)
	s.stopStreams()
	c.enter(phaseNoProcesses)
}

func (c *rankRunner) enter(p phase) {
	if c.phase < p {
		c.phase = p
		c.sendReport(report{Kind: reportPhase, Phase: p})
	}
}

func (c *rankRunner) watch(commands <-chan command) {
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
			c.enter(phaseStarted)
		case !c.anyProcessLeft():
			return
		default:
			c.enter(phaseRanksExited)
			if !c.isSubreaper {
				recheck = time.After(sweepInterval)
			}
		}

		select {
		case <-start:
			c.startRank()
		case <-childExited:
			c.reapRanks()
		case <-recheck:
		case o := <-commands:
			c.execute(o)
			if o.Kind == commandKill {
				return
			}
		}
	}
}

func (c *rankRunner) execute(o command) {
	if o.Kind >= commandInterrupt {
		c.reapRanks() // those that have ended did so by themselves
		c.waiting, c.signalled = nil, true
	}
	switch o.Kind {
	case commandStart:
		c.starting = true
	case commandSignal:
		c.signalRanks(o.Signal)
	case commandInterrupt:
		c.signalRanks(o.Signal)
		c.signalRanks(syscall.SIGCONT)
	case commandTerminate:
		c.terminate()
	case commandKill:
		c.signalRanks(syscall.SIGKILL)
		killAll(os.Getpid(), func() { c.reapRanks() })
	}
}

func (c *rankRunner) startRank() {
	local, rank := len(c.spawner.ranks)-len(c.waiting), c.waiting[0].Rank
	c.waiting = c.waiting[1:]
	pid, err := c.spawner.start(local)
	if err != nil {
		c.waiting = nil
		c.sendReport(report{Kind: reportNotStarted, Rank: rank, Status: startStatus(err), Text: err.Error()})
		return
	}
	c.live[pid] = rank
}

// reapRanks collects the children that have ended, and reports whether any
// others remain.
func (c *rankRunner) reapRanks() bool {
	return reap(func(pid int, status syscall.WaitStatus) {
		if rank, ok := c.live[pid]; ok {
			delete(c.live, pid)
			c.sendReport(report{Kind: reportExit, Rank: rank, Status: int(status), Prompted: c.signalled})
		}
	})
}

func (c *rankRunner) anyProcessLeft() bool {
	if c.reapRanks() {
		return true
	}
	return !c.isSubreaper && len(jobProcesses(os.Getpid())) > 0
}

// terminate sends SIGTERM to every process, and wakes stopped ones so that they
// can act on it.
func (c *rankRunner) terminate() {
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
func (c *rankRunner) signalRanks(sig syscall.Signal) {
	for pid := range c.live {
		_ = syscall.Kill(-pid, sig)
	}
}
