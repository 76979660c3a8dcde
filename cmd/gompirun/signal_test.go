package main

import (
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestSignalsAreForwardedOnceThenEscalated(t *testing.T) {
	t.Parallel()
	jobs := make(map[syscall.Signal]*job)
	var pids []int
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if signal.Ignored(sig) && sig == syscall.SIGHUP {
			continue // the tests run under nohup
		}
		j := role(t, 2, "signals").start()
		pids = append(pids, j.readPIDs(2)...)
		// As timeout(1) does: to the process, and to its group.
		check(j.Process.Signal(sig))
		check(syscall.Kill(-j.Process.Pid, sig))
		jobs[sig] = j
	}
	for sig, j := range jobs {
		want := []string{"got 15", "got 15"}
		if sig != syscall.SIGTERM {
			want = append(want, fmt.Sprintf("got %d", sig), fmt.Sprintf("got %d", sig))
		}
		j.ends(128 + int(sig)).prints(want...).says(fmt.Sprintf("job ended by signal %d (%s)", sig, unix.SignalName(sig)))
	}
	expectGone(t, pids)
}

func TestASecondInterruptKills(t *testing.T) {
	t.Parallel()
	j := role(t, 1, "signals").start()
	j.readPIDs(1)
	check(j.Process.Signal(syscall.SIGINT))
	j.readUntil("got 2\n")
	time.Sleep(300 * time.Millisecond)
	check(j.Process.Signal(syscall.SIGINT))
	j.ends(128 + 2).prints()
}

func TestInterruptWithAStalledReader(t *testing.T) {
	t.Parallel()
	j := gompirun(t, "-n", "2", "head", "-c", "20000000", "/dev/zero").start()
	j.readUntil("\x00")
	j.live = nil
	check(j.Process.Signal(syscall.SIGINT))
	j.ends(128 + 2).says("job ended by signal 2 (SIGINT)")
}

func TestNohup(t *testing.T) {
	t.Parallel()
	j := script(t, 1, "echo $$; read go; kill -HUP $$; echo alive").after("trap '' HUP")
	input := must(j.StdinPipe())
	j.start().readPIDs(1)
	check(j.Process.Signal(syscall.SIGHUP))
	input.Close()
	j.ends(0).prints("alive")
}

func TestNoticesAreForwardedAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	for _, j := range []*job{role(t, 2, "signals"), across(t, "a,localhost", self, "role", "signals")} {
		j.start().readPIDs(2)
		for _, sig := range []syscall.Signal{syscall.SIGUSR2, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGXCPU} {
			check(j.Process.Signal(sig))
			want := strings.Repeat(fmt.Sprintf("got %d\n", sig), 2)
			if got := j.readUntil(want); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		check(j.Process.Kill())
		j.ends(-1).says("")
	}
}

// A scheduler signals the process that it has started on each host, with or without staging.
func TestANoticeToAllAgentsReachesEachRankOnce(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"--oversubscribe", "--stage"} {
		j := across(t, "a,b", option, self, "role", "signals", "RSH_PID").start()
		pids := j.readPIDs(2)
		for _, pid := range []int{pids[1], pids[3], j.Process.Pid} {
			check(syscall.Kill(pid, syscall.SIGUSR2))
		}
		j.readUntil(strings.Repeat(fmt.Sprintf("got %d\n", syscall.SIGUSR2), 2))
		check(syscall.Kill(pids[1], syscall.SIGALRM))
		want := strings.Repeat(fmt.Sprintf("got %d\n", syscall.SIGALRM), 2)
		if got := j.readUntil(want); got != want {
			t.Errorf("%s: got %q, want %q", option, got, want)
		}
		check(j.Process.Kill())
		j.ends(-1).prints()
	}
}

// Each rank takes longer to save than it would have without --grace.
func TestGrace(t *testing.T) {
	t.Parallel()
	const slow = "3300ms"
	signalled := gompirun(t, "--grace", "50s", "-n", "2", self, "role", "save", slow).start()
	viaAgent := across(t, "a,b", "--grace", "50", "sh", "-c", `[ $AT = b ] || exec "$0" role save $1; echo $RSH_PID; exec sleep 100`, self, slow).start()
	failing := gompirun(t, "--grace", "50s", "-n", "1", "sh", "-c", "read go; exit 7", ":", "-n", "1", self, "role", "save", "1300ms")
	input := must(failing.StdinPipe())
	failing.start().readPIDs(1)
	input.Close()

	signalled.readPIDs(2)
	check(signalled.Process.Signal(syscall.SIGTERM))
	for _, pid := range viaAgent.readPIDs(2) { // the rank on a, and the agent on b
		check(syscall.Kill(pid, syscall.SIGTERM))
	}
	failing.ends(7).prints("saved")
	check(viaAgent.Process.Signal(syscall.SIGTERM))
	signalled.ends(128+15).prints("saved", "saved")
	viaAgent.ends(128 + 15).prints("saved")
}

func TestTheGraceEnds(t *testing.T) {
	t.Parallel()
	j := gompirun(t, "--grace", "100ms", "-n", "1", self, "role", "save", "2s").start()
	j.readPIDs(1)
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128 + 15).prints()
}

func TestSIGTERMAfterSIGINTKeepsTheGrace(t *testing.T) {
	t.Parallel()
	j := gompirun(t, "--grace", "50s", "-n", "1", self, "role", "signals").start()
	j.readPIDs(1)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		check(j.Process.Signal(sig))
		j.readUntil(fmt.Sprintf("got %d\n", sig))
		time.Sleep(300 * time.Millisecond)
	}
	check(j.Process.Signal(syscall.SIGINT))
	j.ends(128 + 2).prints()
}
