package launch

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	// mpsStartTimeout is how long the daemon may take to answer its first command.
	mpsStartTimeout = 30 * time.Second
	// mpsQuitGrace is how long the daemon may take to quit. It is less than exitGrace, so that an
	// agent whose connection has been closed has cleaned up before its remote shell is killed.
	mpsQuitGrace = 2 * time.Second
)

// startMPS starts the host's MPS daemon, makes the ranks its clients, and waits until it answers. It
// returns false if the ranks must not start: it has then reported why, or been told to end the job.
func (r *rankRunner) startMPS(dir string, commands <-chan command) bool {
	programs := r.spawner.resolved
	var err error
	if r.mps, err = startMPSDaemon(dir, programs[r.waiting[0].Program].env); err != nil {
		r.sendReport(report{Kind: reportSetupFailed, Text: err.Error()})
		return false
	}
	replaced := ""
	for i, c := range programs {
		if named := lookup(c.env, mpsPipeVariable); named != "" {
			replaced = named
		}
		programs[i].env = mpsClientEnviron(c.env, dir)
	}
	if replaced != "" {
		r.sendReport(report{Kind: reportWarning, Text: fmt.Sprintf("--mps starts its own daemon, and ignores %s=%q", mpsPipeVariable, replaced)})
	}
	ready := r.awaitMPS(commands)
	if !ready {
		r.mps.kill() // it has no clients, and would not hear a quit
	}
	return ready
}

// awaitMPS waits until the daemon answers. Its result is that of startMPS.
func (r *rankRunner) awaitMPS(commands <-chan command) bool {
	for deadline := time.Now().Add(mpsStartTimeout); !r.mps.answers(); {
		select {
		case cmd := <-commands:
			if cmd.Kind >= commandInterrupt {
				return false
			}
		case <-time.After(sweepInterval):
		}
		r.reapRanks()
		var what string
		switch {
		case r.mps.ended != nil:
			what = describeExit(*r.mps.ended) + " before it was ready"
		case time.Now().After(deadline):
			what = fmt.Sprintf("did not answer within %v", mpsStartTimeout)
		default:
			continue
		}
		r.sendReport(report{Kind: reportSetupFailed, Text: "the MPS daemon " + what + quoteMPSLogs(r.mps.dir)})
		return false
	}
	return true
}

// mpsSession returns the session of the daemon and its server, which must outlast the ranks.
func (r *rankRunner) mpsSession() int {
	if r.mps == nil {
		return noSession
	}
	return r.mps.pid
}

// mpsExited records the daemon's exit, and warns of it if the ranks may still need the daemon. The
// job goes on, since a rank that finds no daemon uses the GPU without MPS.
func (r *rankRunner) mpsExited(status syscall.WaitStatus) {
	r.mps.ended = &status
	if r.phase >= phaseReady && r.phase < phaseRanksExited && !r.signalled {
		r.sendReport(report{Kind: reportWarning, Text: "the MPS daemon " + describeExit(status) + " during the job" + quoteMPSLogs(r.mps.dir)})
	}
}

// stopMPS tells the daemon to quit, kills whatever is left of it and its server after mpsQuitGrace,
// and removes its directory. Call it when the ranks and their descendants have ended.
func (r *rankRunner) stopMPS() {
	deadline := time.Now().Add(mpsQuitGrace)
	r.reapRanks()
	if r.mps.ended == nil {
		_ = r.mps.send("quit") // only the daemon's exit counts
	}
	for r.mps.ended == nil && time.Now().Before(deadline) {
		time.Sleep(sweepInterval)
		r.reapRanks()
	}
	r.mps.kill()
	killAll(os.Getpid(), noSession, func() { r.reapRanks() })
	if err := os.RemoveAll(r.mps.dir); err != nil {
		r.sendReport(report{Kind: reportWarning, Text: "cannot remove the MPS daemon's directory: " + err.Error()})
	}
}
