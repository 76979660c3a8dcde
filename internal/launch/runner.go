package launch

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// A rankRunner starts, signals and reaps the ranks of one host and all their descendants. It reaps
// every child of its process. It makes no decisions: it executes the supervisor's commands, and
// reports what happens.
type rankRunner struct {
	spawner    *spawner
	sendReport func(report)
	mps        *mpsDaemon // nil unless one has been started

	waiting     []rankSpec  // not yet started
	live        map[int]int // process ID to rank, until reaped
	phase       phase
	starting    bool
	signalled   bool // the ranks have been told to end
	isSubreaper bool // orphaned descendants become our children
}

// runRanks runs the ranks of this host, and returns when no process is left. Their output may not
// all have been delivered by then. The calling goroutine stays locked to its thread. Unless mpsDir
// is empty, the ranks get an MPS daemon, which keeps its files there.
func runRanks(s *spawner, mpsDir string, commands <-chan command, sendReport func(report)) {
	// The kernel kills a rank when the thread that started it exits, so every
	// rank is started from this one, which outlasts them all.
	runtime.LockOSThread()
	r := &rankRunner{spawner: s, sendReport: sendReport, waiting: s.ranks, live: make(map[int]int), isSubreaper: becomeSubreaper()}
	childExited := make(chan os.Signal, 1)
	signal.Notify(childExited, syscall.SIGCHLD)
	if mpsDir == "" || r.startMPS(mpsDir, commands) {
		r.enter(phaseReady)
		r.watch(commands, childExited)
	}
	s.stopStreams()
	if r.mps != nil {
		r.enter(phaseRanksExited) // so that the wait for the daemon does not count towards --timeout
		r.stopMPS()
	}
	r.enter(phaseNoProcesses)
}

func (r *rankRunner) enter(p phase) {
	if r.phase < p {
		r.phase = p
		r.sendReport(report{Kind: reportPhase, Phase: p, MPS: r.mps != nil})
	}
}

func (r *rankRunner) watch(commands <-chan command, childExited <-chan os.Signal) {
	always := make(chan struct{})
	close(always)
	for {
		var (
			start   <-chan struct{}
			recheck <-chan time.Time
		)
		switch {
		case len(r.waiting) > 0:
			if r.starting {
				start = always
			}
		case len(r.live) > 0:
			r.enter(phaseStarted)
		case !r.anyProcessLeft():
			return
		default:
			r.enter(phaseRanksExited)
			if !r.isSubreaper {
				recheck = time.After(sweepInterval)
			}
		}

		select {
		case <-start:
			r.startRank()
		case <-childExited:
			r.reapRanks()
		case <-recheck:
		case cmd := <-commands:
			r.execute(cmd)
			if cmd.Kind == commandKill {
				return
			}
		}
	}
}

func (r *rankRunner) execute(cmd command) {
	if cmd.Kind >= commandInterrupt {
		r.reapRanks() // so that ranks that have already ended are not reported as signalled
		r.waiting, r.signalled = nil, true
	}
	switch cmd.Kind {
	case commandStart:
		r.starting = true
	case commandSignal:
		r.signalRanks(cmd.signal())
	case commandInterrupt:
		r.signalRanks(cmd.signal())
		r.signalRanks(syscall.SIGCONT)
	case commandTerminate:
		r.terminate()
	case commandKill:
		r.signalRanks(syscall.SIGKILL)
		killAll(os.Getpid(), r.mpsSession(), func() { r.reapRanks() })
	}
}

func (r *rankRunner) startRank() {
	local, rank := len(r.spawner.ranks)-len(r.waiting), r.waiting[0].Rank
	r.waiting = r.waiting[1:]
	pid, err := r.spawner.start(local)
	if err != nil {
		r.waiting = nil
		r.sendReport(report{Kind: reportNotStarted, Rank: rank, Status: startStatus(err), Text: err.Error()})
		return
	}
	r.live[pid] = rank
}

// reapRanks collects the children that have ended, and reports whether any
// others remain.
func (r *rankRunner) reapRanks() bool {
	return reap(func(pid int, status syscall.WaitStatus) {
		if rank, ok := r.live[pid]; ok {
			delete(r.live, pid)
			r.sendReport(report{Kind: reportExit, Rank: rank, Status: int(status), Prompted: r.signalled})
		} else if r.mps != nil && r.mps.isRunningAs(pid) {
			r.mpsExited(status)
		}
	})
}

// anyProcessLeft reports whether any rank or descendant of a rank is left. Having children says so
// only if all orphans become our children, and if none of our children is the MPS daemon.
func (r *rankRunner) anyProcessLeft() bool {
	hasChildren := r.reapRanks()
	if r.mps == nil && (hasChildren || r.isSubreaper) {
		return hasChildren
	}
	return len(jobProcesses(os.Getpid(), r.mpsSession())) > 0
}

// terminate sends SIGTERM to every process except those of MPS, and wakes stopped
// ones so that they can act on it.
func (r *rankRunner) terminate() {
	all := jobProcesses(os.Getpid(), r.mpsSession())
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		r.signalRanks(sig)
		for _, p := range all {
			if _, inRankGroup := r.live[p.group]; !inRankGroup {
				_ = syscall.Kill(p.pid, sig)
			}
		}
	}
}

// signalRanks signals the process group of each rank that has not been reaped,
// and whose ID therefore cannot have been reused.
func (r *rankRunner) signalRanks(sig syscall.Signal) {
	for pid := range r.live {
		_ = syscall.Kill(-pid, sig)
	}
}
