package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// pauseBeforeBarrier has each rank take part in an allreduce and print its process ID. Before a
// barrier, it then does what its letter in actions says: exit (x), close (c), stop (s), read input
// (i), sleep (z), receive (r), or nothing.
func pauseBeforeBarrier(rank int, actions string) {
	ctx := context.Background()
	world := must(comm.Init(ctx, comm.Config{}))
	defer must(emu.Open(0)).Close()
	x := accel.Host(make([]int32, 100))
	check(collective.Allreduce(ctx, world, x, x, reduce.Sum))
	fmt.Println(os.Getpid())
	switch actions[rank] {
	case 'x':
		return
	case 'c':
		check(world.Close())
		time.Sleep(2 * hangTimeout)
	case 's':
		check(ranktest.Suspend())
	case 'i':
		_, _ = fmt.Scanln()
	case 'z':
		time.Sleep(2 * hangTimeout)
	case 'r':
		_, _ = comm.Recv(ctx, world, x, 0, 7)
	}
	check(collective.Barrier(ctx, world))
}

// merged starts the job with its standard error in j.live too.
func (j *job) merged() *job { return j.after("exec 2>&1").start() }

// shows sends SIGUSR1 until the table has the given rows, in which runs of spaces count as one.
func (j *job) shows(rows ...string) {
	j.t.Helper()
	want := regexp.MustCompile("^" + strings.Join(rows, "\n") + "\n$")
	eventually(j.t, "the table is "+want.String(), func() bool {
		check(j.Process.Signal(syscall.SIGUSR1))
		j.readUntil("gompirun: where the ranks are:\nRANKS")
		j.readUntil("WHERE\n")
		got := j.readUntil("\n")
		for j.live.Buffered() > 0 { // a table is one write
			got += j.readUntil("\n")
		}
		table, _, _ := strings.Cut(got, "The ranks' histories")
		return want.MatchString(regexp.MustCompile(" +").ReplaceAllString(table, " "))
	})
}

func TestTheTableShowsEveryKindOfStatus(t *testing.T) {
	t.Parallel()
	j := across(t, "a:3,b:3", self, "role", "pause", "zrzcxs").merged()
	j.readPIDs(6)
	j.shows(
		"0,2 a in its own code, after allreduce #1 on world",
		`1 a in recv on world \(tag 7\) at status_test.go:\d+, waiting \S+ for rank 0`,
		"3 b has closed",
		"4 b exited with status 0",
		"5 b does not answer within 1s: it may be stopped")
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128 + 15)
}

func TestTheTableLeavesTheJobAlone(t *testing.T) {
	t.Parallel()
	j := role(t, 2, "pause", "ib").after("exec 2>&1")
	input := must(j.StdinPipe())
	j.start().readPIDs(2)
	j.shows(`0 \S+ in its own code, after allreduce #1 on world`, `1 \S+ in barrier #2 on world, waiting \S+ for rank 0`)
	input.Close()
	j.ends(0).prints()
}

func TestTheTableBeforeInit(t *testing.T) {
	t.Parallel()
	j := script(t, 3, `echo $$; test $GOMPI_RANK != 0 || read go; exec "$SELF" role sum`, "-x", "SELF="+self).after("exec 2>&1")
	input := must(j.StdinPipe())
	j.start().readPIDs(3)
	j.shows(`0 \S+ has not called Init`, `1-2 \S+ in Init`)
	input.Close()
	j.ends(0).prints("6", "6", "6")
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	script(t, 2, "echo done", "--timeout", "1h").ends(0).says("").prints("done", "done")

	const ending = "gompirun: job ended by its timeout of 300ms\n"
	for hosts, rows := range map[string]string{
		"localhost:2": `0-1 +\S+ +has not (called Init|been started.*)\n`,
		"a,mute":      `0 +a +has not been started.*\n1 +mute +has not been started: not all hosts are ready\n`,
	} {
		j := across(t, hosts, "--timeout", "0.3", "sh", "-c", "trap '' TERM; echo $$; exec sleep 100").ends(124)
		want := "^gompirun: where the ranks are at the timeout of 300ms:\nRANKS +HOST +WHERE\n" + rows + ending + "$"
		if !regexp.MustCompile(want).Match(j.stderr.Bytes()) {
			t.Errorf("standard error is %q, want %q", &j.stderr, want)
		}
		for _, line := range sortedLines(&j.stdout) {
			var pid int
			must(fmt.Sscan(line, &pid))
			expectGone(t, []int{pid})
		}
	}
}

func TestTimeoutWithAStalledReader(t *testing.T) {
	t.Parallel()
	j := across(t, "a,b", "--timeout", "1s", "yes").start()
	j.live = nil
	if got := j.ends(124).stderr.String(); !strings.Contains(got, "at the timeout of 1s:\nRANKS") {
		t.Errorf("standard error is %q", got)
	}
}
