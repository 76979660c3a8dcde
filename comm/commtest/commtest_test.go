package commtest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func barrier(t *testing.T, c *comm.Comm) {
	t.Helper()
	check(t, collective.Barrier(t.Context(), c))
}

func TestParallelTestsHaveAJobEach(t *testing.T) {
	for ranks := 1; ranks <= 5; ranks++ {
		t.Run(fmt.Sprint(ranks), func(outer *testing.T) {
			outer.Parallel()
			sums := make([]int, ranks)
			commtest.Run(outer, ranks, func(t *testing.T, c *comm.Comm) {
				if want := fmt.Sprintf("%s/rank%d", outer.Name(), c.Rank()); t.Name() != want {
					t.Errorf("the test's name is not %s", want)
				}
				t.Cleanup(func() { check(t, c.Err()) })
				var err error
				sums[c.Rank()], err = collective.AllreduceValue(t.Context(), c, 1, reduce.Sum)
				check(t, err)
			})
			if slices.Min(sums) != ranks || slices.Max(sums) != ranks {
				outer.Errorf("the sums are %v", sums)
			}
		})
	}
}

func TestRanksAreOnTheirHosts(t *testing.T) {
	commtest.Job{Hosts: []string{"a", "b", "a", "a"}}.Run(t, func(t *testing.T, c *comm.Comm) {
		barrier(t, c)
		if want := []int{3, 1, 3, 3}[c.Rank()]; c.LocalSize() != want || c.LocalRank() != []int{0, 0, 1, 2}[c.Rank()] {
			t.Errorf("it is local rank %d of %d", c.LocalRank(), c.LocalSize())
		}
	})
}

func TestAKilledRankIsLostAndTheOthersGoOn(t *testing.T) {
	for _, hosts := range [][]string{{"a", "a", "a"}, {"a", "b", "c"}} {
		var deferred error
		commtest.Job{Hosts: hosts}.Run(t, func(t *testing.T, c *comm.Comm) {
			if c.Rank() == 1 {
				defer func() { deferred = collective.Barrier(t.Context(), c) }()
				commtest.Kill(c)
				t.Error("Kill has returned")
			}
			check(t, ranktest.Says(collective.Barrier(t.Context(), c), comm.ErrPeerLost, "rank 1"))
			rest, err := c.Shrink(t.Context())
			check(t, err)
			barrier(t, rest)
			if !slices.Equal(rest.WorldRanks(), []int{0, 2}) {
				t.Errorf("the survivors are %v", rest.WorldRanks())
			}
		})
		check(t, ranktest.Says(deferred, comm.ErrClosed))
	}
}

// Under the race detector, this fails unless it sees that a message or a collective orders the ranks.
func TestCallsOrderAccessToSharedVariables(t *testing.T) {
	for _, hosts := range [][]string{{"a", "a"}, {"a", "b"}} {
		turns := 0
		commtest.Job{Hosts: hosts}.Run(t, func(t *testing.T, c *comm.Comm) {
			for turn := range 20 {
				var err error
				switch mine := turn%2 == c.Rank(); {
				case mine && turn < 10:
					turns++
					err = comm.Send(t.Context(), c, accel.Host([]int{0}), 1-c.Rank(), 0)
				case turn < 10:
					_, err = comm.Recv(t.Context(), c, accel.Host([]int{0}), 1-c.Rank(), 0)
				case mine:
					turns++
					fallthrough
				default:
					err = collective.Barrier(t.Context(), c)
				}
				check(t, err)
			}
		})
		if turns != 20 {
			t.Errorf("there were %d turns", turns)
		}
	}
}

func TestASlowRankIsNoDeadlock(t *testing.T) {
	const patience = 50 * time.Millisecond
	for name, delay := range map[string]func(){
		"sleeping": func() { time.Sleep(15 * patience) },
		"computing": func() {
			for start := time.Now(); time.Since(start) < 15*patience; {
				_ = fmt.Sprint(start)
			}
		},
		"sleeping under other labels": func() {
			pprof.Do(t.Context(), pprof.Labels("phase", "read"), func(context.Context) { time.Sleep(15 * patience) })
		},
		"sleeping in a job of its own": func() {
			check(t, comm.Run(t.Context(), 2, comm.Config{}, func(context.Context, *comm.Comm) error {
				time.Sleep(15 * patience)
				return nil
			}))
		},
		"a goroutine of its own sleeping": func() {
			done := make(chan struct{})
			go func() {
				defer close(done)
				time.Sleep(15 * patience)
			}()
			<-done
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			commtest.Job{Ranks: 2, Config: comm.Config{Stall: patience}}.Run(t, func(t *testing.T, c *comm.Comm) {
				if c.Rank() == 1 {
					delay()
				}
				barrier(t, c)
			})
		})
	}
}

func TestAGoroutineThatWaitsForATimerGetsLonger(t *testing.T) {
	t.Parallel()
	const patience = 200 * time.Millisecond
	commtest.Job{Ranks: 2, Config: comm.Config{Stall: patience}}.Run(t, func(t *testing.T, c *comm.Comm) {
		sent := make(chan error)
		go func() {
			<-time.After(3 * patience)
			sent <- comm.SendValue(t.Context(), c, "late", 1-c.Rank(), 0)
		}()
		_, _, err := comm.RecvValue[string](t.Context(), c, 1-c.Rank(), 0)
		check(t, err, <-sent)
	})
}
