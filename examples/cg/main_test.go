package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

// printed runs the program, and returns what rank 0 prints.
func printed(t *testing.T, job commtest.Job, args ...string) string {
	t.Helper()
	stdout := make([]strings.Builder, job.Ranks)
	job.Run(t, func(t *testing.T, c *comm.Comm) {
		if err := run(t.Context(), c, args, &stdout[c.Rank()]); err != nil {
			t.Fatal(err)
		}
	})
	return stdout[0].String()
}

func TestFindsTheKnownSolution(t *testing.T) {
	for _, c := range []struct {
		ranks, grid int
		transport   string
	}{{1, 20, "auto"}, {3, 31, "auto"}, {4, 10, "tcp"}, {5, 3, "auto"}, {2, 1, "tcp"}} {
		got := printed(t, commtest.Job{Ranks: c.ranks, Config: comm.Config{Transport: c.transport}}, "-grid", fmt.Sprint(c.grid))
		if want := fmt.Sprintf("%dx%[1]d points, ranks: %d,", c.grid, c.ranks); !strings.Contains(got, want) {
			t.Errorf("want %q in\n%s", want, got)
		}
	}
}

func TestIteratesAreTheSameOnAnyNumberOfRanks(t *testing.T) {
	var want []string
	for _, job := range []commtest.Job{{Ranks: 1}, {Ranks: 2, Config: comm.Config{SIMD: "none"}}, {Ranks: 3, Config: comm.Config{Transport: "tcp"}}, {Ranks: 7}} {
		stdout := printed(t, job, "-grid", "37", "-every", "1")
		got := regexp.MustCompile(`iteration \d+: residual \d\.\d{16}e.*`).FindAllString(stdout, -1)
		if want == nil {
			want = got
		}
		if len(got) < 100 || !slices.Equal(got, want) {
			t.Errorf("%d ranks print\n%s\nwant\n%s", job.Ranks, stdout, strings.Join(want, "\n"))
		}
	}
}

func TestUnderGompirun(t *testing.T) {
	programtest.Job{Ranks: 3, Args: []string{"-grid", "31"}}.Prints(t, "31x31 points, ranks: 3,")
}

func TestStoppingEarlyFailsTheCheck(t *testing.T) {
	programtest.Fails(t, "after 5 iterations the result is", "-grid", "20", "-iterations", "5")
}

func TestBadGrid(t *testing.T) {
	programtest.Fails(t, "-grid: want a whole number from 1 to 10000", "-grid", "0")
}
