package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/meter/tracing/tracetest"
)

// beLate has rank 1 be late for each of three barriers. Before a fourth, it does what ending says.
func beLate(ending string) int {
	ctx := context.Background()
	world := must(comm.Init(ctx, comm.Config{}))
	for range 3 {
		if world.Rank() == 1 {
			time.Sleep(200 * time.Millisecond)
		}
		check(collective.Barrier(ctx, world))
	}
	if world.Rank() == 1 {
		switch ending {
		case "abort":
			world.Abort(7)
		case "die":
			check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		case "hang":
			fmt.Println("hanging")
			time.Sleep(2 * hangTimeout)
		}
	}
	if collective.Barrier(ctx, world) != nil && ending != "abort" { // Close waits for an abort's own exit
		return 1
	}
	check(world.Close())
	return 0
}

const manyCalls = 30_000

// callQuickly makes so many calls that most are sent only by Close.
func callQuickly() {
	ctx := context.Background()
	world := must(comm.Init(ctx, comm.Config{}))
	for range manyCalls {
		check(comm.Send(ctx, world, accel.Buffer[byte]{}, comm.NoRank, 0))
	}
	check(world.Close())
}

func (j *job) saysAmongOthers(patterns ...string) {
	j.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(j.stderr.String()) {
			j.t.Errorf("standard error does not match %q:\n%s", pattern, &j.stderr)
		}
	}
}

const namesRank1 = `WAITED ITSELF\n1 `

func tracePath(t *testing.T) string { return filepath.Join(t.TempDir(), "a job.json") }

func TestTheTraceAndTheSummaryOfSeveralHosts(t *testing.T) {
	t.Parallel()
	path := tracePath(t)
	across(t, "a:2,b", "--trace", path, "--summary", self, "role", "late", "close").ends(0).
		saysAmongOthers(`^gompirun: ranks 0-2 ran for `, `\nbarrier +- +12 `, namesRank1, `\ngompirun: wrote all 12 reported calls to ".*a job.json"\n$`)
	trace := tracetest.Read(t, path)
	for rank, want := range []string{"rank 1", "nobody", "rank 1"} {
		if calls := trace.Named(rank, "barrier"); len(calls) != 4 || calls[2].Args.WaitedFor != want {
			t.Errorf("rank %d has the barriers %+v", rank, calls)
		}
	}
}

func TestAnAgentPassesOnTheLastReportsOfRanksThatHaveExited(t *testing.T) {
	t.Parallel()
	across(t, "a,b", "--trace", tracePath(t), self, "role", "quick").ends(0).mentions(fmt.Sprintf("wrote all %d reported calls", 2*manyCalls))
}

func TestTheVariablesDoWhatTheFlagsDo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	j := gompirun(t, "-n", "2", "-wdir", "/", self, "role", "again").after("export GOMPI_TRACE=job.json GOMPI_SUMMARY=1")
	j.Dir = dir
	j.ends(0).saysAmongOthers(`\nallreduce +8 B +6 `, "wrote all 12 reported calls")
	if calls := tracetest.Read(t, filepath.Join(dir, "job.json")).Named(1, "barrier"); len(calls) != 3 || calls[2].Args.WaitedFor == "" {
		t.Errorf("the barriers of three jobs are %+v", calls)
	}
}

func TestTheTraceOfAJobThatFails(t *testing.T) {
	t.Parallel()
	path := tracePath(t)
	gompirun(t, "-n", "2", "--trace", path, "--summary", self, "role", "late", "die").ends(128+9).
		saysAmongOthers(namesRank1, `ended without Close`, `wrote .*\ngompirun: rank 1 on \S+ was killed by signal 9 \(SIGKILL\)\n$`)
	trace := tracetest.Read(t, path)
	trace.Only(t, 1, "was killed by signal 9 (SIGKILL)")
	if e := trace.Only(t, 0, "barrier (failed)"); !strings.Contains(e.Args.Error, "rank 1 has exited") || len(trace.Named(0, "barrier (unfinished)")) > 0 {
		t.Errorf("the last barrier is %+v", e)
	}
}

func TestTheTraceOfAJobThatHangs(t *testing.T) {
	t.Parallel()
	path := tracePath(t)
	j := across(t, "a,b", "--trace", path, self, "role", "late", "hang").start()
	j.readUntil("hanging\n")
	eventually(t, "SIGUSR1 writes a trace with the call that waits", func() bool {
		check(j.Process.Signal(syscall.SIGUSR1))
		time.Sleep(50 * time.Millisecond)
		waiting := tracetest.Read(t, path).Named(0, "barrier (unfinished)")
		return len(waiting) > 0 && strings.Contains(waiting[0].Args.Call, "#4")
	})
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128+15).saysAmongOthers(`\nThe ranks' histories: they agree up to barrier #3 on world at trace_test.go:\d+\n`,
		`\n  rank 0 then called barrier #4 on world at trace_test.go:\d+ \[waited \S+\]\n  rank 1 then called nothing\n`)
	if e := tracetest.Read(t, path).Only(t, 0, "barrier (unfinished)"); e.Args.WaitedFor != "rank 1" {
		t.Errorf("the last barrier is %+v", e)
	}
}

func TestNoRankStartsIfTheTraceCannotBeWritten(t *testing.T) {
	t.Parallel()
	program := writeFile(t, "program", "#!/bin/sh\necho started\n", 0o700)
	gompirun(t, "-n", "1", "--trace", program, "echo", "started").ends(1).prints().mentions("cannot write the trace", "is not a trace")
}

func TestATraceThatIsLostFailsTheJob(t *testing.T) {
	t.Parallel()
	path := tracePath(t)
	script(t, 1, `rm -r "$DIR"`, "--trace", path, "-x", "DIR="+filepath.Dir(path)).ends(1).mentions("cannot write the trace", "no such file")
}

func TestAProgramThatReportsNothing(t *testing.T) {
	t.Parallel()
	script(t, 2, "true", "--trace", tracePath(t), "--summary").ends(0).mentions("no rank has reported its calls")
}

func TestRank0CollectsUnderAnotherLauncher(t *testing.T) {
	t.Parallel()
	for ending, status := range map[string]int{"close": 0, "abort": 7} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			l, path := must(net.Listen("tcp", "127.0.0.1:0")), tracePath(t)
			check(l.Close())
			var ranks []*job
			for rank := range 3 {
				j := command(t, self, "role", "late", ending)
				j.Env = append(os.Environ(), "GOMPI_ENGINE=env", fmt.Sprint("GOMPI_RANK=", rank), "GOMPI_SIZE=3",
					"GOMPI_ADDR="+l.Addr().String(), "GOMPI_SECRET="+strings.Repeat("5e", 32))
				if rank == 0 { // the others need no variable
					j.Env = append(j.Env, "GOMPI_TRACE="+path, "GOMPI_SUMMARY=1")
				}
				check(j.Start())
				ranks = append(ranks, j)
			}
			for _, j := range ranks {
				j.ends(status)
			}
			ranks[0].saysAmongOthers(`gompi: ranks 0-2 ran for `, namesRank1, "gompi: wrote all ")
			trace := tracetest.Read(t, path)
			for rank := range ranks {
				if calls := trace.Named(rank, "barrier"); len(calls) < 2 || trace.About.Incomplete != nil {
					t.Errorf("rank %d has the barriers %+v, and the trace says %+v", rank, calls, trace.About)
				}
			}
		})
	}
}
