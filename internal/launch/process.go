package launch

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	sweepInterval = 5 * time.Millisecond
	// killTimeout bounds the wait for processes that are stuck in the kernel.
	killTimeout = 10 * time.Second
)

type process struct{ pid, parent, group, session int }

// noSession is not the ID of any session.
const noSession = -1

// jobProcesses lists the processes of the job, other than the caller: those in the supervisor's
// session, the orphans that the caller has adopted from other sessions, and all their descendants.
// It leaves out children that gompirun had before the job began, such as a shell's process
// substitution, since those are in gompirun's own session. It also leaves out the processes of the
// spared session, which may be noSession, and their descendants. If the job keeps gompirun's
// session, it is the process group that tells the caller's children apart.
func jobProcesses(supervisor, spared int) []process {
	self := os.Getpid()
	ownSession, _ := unix.Getsid(0)
	ownGroup := unix.Getpgrp()
	var found []process
	children := make(map[int][]process)
	for _, p := range allProcesses() {
		switch {
		case p.pid == self, p.session == spared:
		case p.session == supervisor, p.parent == self && (p.session != ownSession || keepsSession() && p.group != ownGroup):
			found = append(found, p)
		default:
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].pid]...)
	}
	return found
}

// killAll kills the job's processes, again and again in case they fork, until
// none is left that we have the right to kill. collect must reap our children.
func killAll(supervisor, spared int, collect func()) {
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); {
		killedAny := false
		for _, p := range jobProcesses(supervisor, spared) {
			if err := syscall.Kill(p.pid, syscall.SIGKILL); !errors.Is(err, syscall.EPERM) {
				killedAny = true
			}
		}
		if !killedAny {
			return
		}
		time.Sleep(sweepInterval)
		collect()
	}
}

// reap calls ended for each child that has ended, without waiting, and reports
// whether any children remain.
func reap(ended func(pid int, status syscall.WaitStatus)) bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return err == nil
		default:
			ended(pid, status)
		}
	}
}
