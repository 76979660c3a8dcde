package main

import (
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// asPBSTask makes a job the leader of a session without a terminal.
func (j *job) asPBSTask(nodes string) *job {
	j.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return j.in(pbsJob(j.t, nodes)...)
}

func TestRanksStayInTheSessionThatPBSWatches(t *testing.T) {
	t.Parallel()
	for _, nodes := range []string{"localhost\n", "localhost\na\n"} {
		j := gompirun(t, "sh", "-c", `[ "$AT" ] || echo $$; exec sleep 100`).asPBSTask(nodes).start()
		if got := must(unix.Getsid(j.readPIDs(1)[0])); got != j.Process.Pid {
			t.Errorf("%q: the rank is in session %d, want %d", nodes, got, j.Process.Pid)
		}
		check(j.Process.Signal(syscall.SIGTERM))
		j.ends(128 + 15)
	}
}

func TestNothingSurvivesInTheSessionOfPBS(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"gompirun", "the supervisor"} {
		j := script(t, 2, processTree).after("sleep 100 >/dev/null 2>&1 & echo $!").asPBSTask("localhost\n").start()
		bystander := j.readPIDs(1)[0]
		pids := j.readPIDs(2)
		if victim == "gompirun" {
			check(j.Process.Kill())
			j.ends(-1)
		} else {
			check(syscall.Kill(pids[0], syscall.SIGKILL))
			j.ends(128 + 9)
		}
		awaitState(t, "Z", pids...)
		if state(bystander) == "Z" {
			t.Fatalf("a child that the launcher had before the job was killed with %s", victim)
		}
		check(syscall.Kill(bystander, syscall.SIGKILL))
	}
}
