package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/programtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestSurvivorsFinish(t *testing.T) {
	for _, c := range []struct {
		transport string
		kills     []string
		survivors []int
	}{
		{"auto", nil, []int{0, 1, 2, 3}},
		{"auto", []string{"0@3", "2@19"}, []int{1, 3}},
		{"tcp", []string{"3@0", "0@7", "1@7"}, []int{2}},
	} {
		job := programtest.Job{Ranks: 4, Options: []string{"--keep-going", "-x", "GOMPI_TRANSPORT=" + c.transport}, Args: []string{"-pages", "1001", "-rounds", "20"}}
		status := 0
		for _, kill := range c.kills {
			job.Args, status = append(job.Args, "-kill", kill), 128+int(syscall.SIGKILL)
		}
		o := job.Run(t)
		right := o.Status == status && strings.Count(o.Stdout, "as in one process\n") == len(c.survivors)
		for _, rank := range c.survivors {
			right = right && strings.Contains(o.Stdout, fmt.Sprintf("rank %d finished with %d of 4 ranks", rank, len(c.survivors)))
		}
		if !right {
			t.Errorf("%+v: status %d after\n%s%s", c, o.Status, o.Stdout, o.Stderr)
		}
	}
}

func TestOneRound(t *testing.T) {
	// Page 0 has three links from page 1, each worth 0.85/8 of that page's score.
	next := make([]int64, 2)
	web{{1, 1, 1}, nil}.score(next, []int64{0, 8000}, 0, 2)
	if want := []int64{644245094 + 3*850, 644245094}; !slices.Equal(next, want) {
		t.Errorf("got %v, want %v", next, want)
	}
}

// finishes checks that a ranking ends with the right scores.
func finishes(ctx context.Context, c *comm.Comm, r *ranking, rounds int, before func(int)) error {
	_, err := r.finish(ctx, c, rounds, before)
	if err == nil && !slices.Equal(r.scores, r.web.alone(rounds)) {
		return fmt.Errorf("wrong scores after round %d", r.round)
	}
	return err
}

func TestRanksThatAreBehindCatchUp(t *testing.T) {
	for _, reached := range [][]int{{2, 3, 2}, {4, 4, 5}} {
		ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			r := newRanking(newWeb(100))
			r.round = reached[c.Rank()]
			r.scores = r.web.alone(r.round)
			return finishes(ctx, c, r, 5, func(int) {})
		})
	}
}

func TestDeathsInTheMiddleOfARound(t *testing.T) {
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			job := ranktest.Job{Ranks: 5, Config: comm.Config{Transport: []string{"auto", "tcp"}[i%2]}}
			dies := func(rank int) bool { return rank == i || rank == 4 }
			outcomes := job.Outcomes(t, func(ctx context.Context, c *comm.Comm) error {
				return finishes(ctx, c, newRanking(newWeb(2000)), 40, func(round int) {
					if round == 10*i+9 && dies(c.Rank()) {
						time.AfterFunc(rand.N(300*time.Microsecond), func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
					}
				})
			})
			for rank, o := range outcomes {
				if o.Status != 0 && (o.Status != -1 || !dies(rank)) {
					t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
				}
			}
		})
	}
}

func TestBadDeaths(t *testing.T) {
	programtest.Fails(t, "want a rank from 0 to 1", "-kill", "2@1")
	programtest.Fails(t, "want a rank from 0 to 1", "-kill", "1")
	programtest.Fails(t, "comes too late", "-kill", "1@50")
}
