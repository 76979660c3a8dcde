package commtest_test

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
)

// asUser is set for the test binary when it runs the test of a user, which is meant to fail.
const asUser = "COMMTEST_AS_USER"

// impatient returns a job that takes little time to find a deadlock.
func impatient(hosts ...string) commtest.Job {
	return commtest.Job{Hosts: hosts, Config: comm.Config{Stall: 200 * time.Millisecond}}
}

// onRank1 returns a test in which rank 1 calls f, and then all three ranks a barrier.
func onRank1(f func(t *testing.T, c *comm.Comm)) func(*testing.T) {
	return func(t *testing.T) {
		impatient("a", "a", "b").Run(t, func(t *testing.T, c *comm.Comm) {
			if c.Rank() == 1 {
				f(t, c)
			}
			barrier(t, c)
		})
	}
}

func TestWhatGoTestPrints(t *testing.T) {
	for name, test := range map[string]struct {
		user  func(*testing.T)
		flags []string
		want  []string // regular expressions
	}{
		"error": {
			user: onRank1(func(t *testing.T, _ *comm.Comm) { t.Error("a wrong sum") }),
			want: []string{`rank1\n +failure_test.go:\d+: a wrong sum`, `FAIL: \S+/rank1`, `PASS: \S+/rank0`, `PASS: \S+/rank2`},
		},
		"fatal": {
			user: onRank1(func(t *testing.T, _ *comm.Comm) { t.Fatal("no input") }),
			want: []string{`rank1\n +failure_test.go:\d+: no input`, `barrier.* on world: the job has been ended: rank 1: its test has failed`},
		},
		"panic": {
			user: onRank1(func(*testing.T, *comm.Comm) { panic("oh") }),
			want: []string{`rank1\n.*panic: oh`, `failure_test.go:\d+ \+0x`, `FAIL: \S+/rank0`},
		},
		"goexit":   {user: onRank1(func(*testing.T, *comm.Comm) { runtime.Goexit() }), want: []string{`rank 1: its goroutine has called runtime.Goexit`}},
		"parallel": {user: onRank1(func(t *testing.T, _ *comm.Comm) { t.Parallel() }), want: []string{`rank 1: it has called t.Parallel`}},
		"deadlock": {
			user: onRank1(func(t *testing.T, c *comm.Comm) {
				_, err := comm.Recv(t.Context(), c, accel.Host([]int{0}), 2, 7)
				check(t, err)
			}),
			want: []string{`all ranks have waited for each other for 200ms`, `RANKS +HOST +WHERE`, `\n +0 +a +.*barrier`, `\n +1 +a +.*recv.*tag 7`, `\n +2 +b +.*barrier`},
		},
		"channel": {
			user: onRank1(func(*testing.T, *comm.Comm) { select {} }),
			want: []string{`no rank has computed or communicated for 2s`, `rank 1 has not returned`},
		},
		"server": {
			user: onRank1(func(t *testing.T, c *comm.Comm) {
				defer httptest.NewServer(nil).Close()
				_, _, err := comm.RecvValue[int](t.Context(), c, 2, 7)
				check(t, err)
			}),
			want: []string{`no rank has computed or communicated for 2s`, `\n +1 +a +.*recv.*tag 7`},
		},
		"abandoned": {
			user: func(t *testing.T) {
				woken := make(chan struct{})
				onRank1(func(t *testing.T, _ *comm.Comm) {
					defer close(woken)
					<-t.Context().Done()
					time.Sleep(100 * time.Millisecond)
					t.Fatal("too late")
				})(t)
				<-woken
				time.Sleep(100 * time.Millisecond)
				t.Log("the binary is alive")
			},
			want: []string{`rank 1 has not returned`, `the binary is alive`},
		},
		"mismatch": {
			user: onRank1(func(t *testing.T, c *comm.Comm) { check(t, collective.Bcast(t.Context(), c, accel.Host([]int{0}), 0)) }),
			want: []string{`collective calls do not match`},
		},
		"filtered": {
			user:  onRank1(func(t *testing.T, _ *comm.Comm) { t.Error("it has run all the same") }),
			flags: []string{"-test.skip", "//rank1"},
			want:  []string{`it has run all the same`, `PASS: \S+/rank0`},
		},
		"hosts": {
			user: func(t *testing.T) { commtest.Job{Ranks: 3, Hosts: []string{"a"}}.Run(t, barrier) },
			want: []string{`there are 3 ranks and 1 hosts`},
		},
		"config": {
			user: func(t *testing.T) { commtest.Job{Ranks: 2, Config: comm.Config{Transport: "pigeon"}}.Run(t, barrier) },
			want: []string{`init: .*pigeon`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if os.Getenv(asUser) != "" {
				test.user(t)
				return
			}
			t.Parallel()
			self, err := os.Executable()
			check(t, err)
			cmd := exec.CommandContext(t.Context(), self, append(test.flags, "-test.v", "-test.timeout=1m", "-test.run=^TestWhatGoTestPrints$/^"+name+"$")...)
			cmd.Env = append(os.Environ(), asUser+"=1", "GORACE=atexit_sleep_ms=0")
			output, _ := cmd.CombinedOutput() // its status is checked
			if status := cmd.ProcessState.ExitCode(); status != 1 {
				t.Errorf("the status is %d", status)
			}
			for _, want := range test.want {
				if !regexp.MustCompile(want).Match(output) {
					t.Errorf("the output does not match %q", want)
				}
			}
			t.Logf("%s", output)
		})
	}
}
