package main

import (
	"fmt"
	"os/signal"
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
