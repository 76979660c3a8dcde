package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestFindsTheKnownSolution(t *testing.T) {
	for _, c := range []struct {
		ranks, grid int
		transport   string
	}{{1, 20, "auto"}, {3, 31, "auto"}, {4, 10, "tcp"}, {5, 3, "auto"}, {2, 1, "tcp"}} {
		programtest.Job{Ranks: c.ranks, Options: []string{"-x", "GOMPI_TRANSPORT=" + c.transport}, Args: []string{"-grid", fmt.Sprint(c.grid)}}.
			Prints(t, fmt.Sprintf("%dx%[1]d points, ranks: %d,", c.grid, c.ranks))
	}
}

func TestIteratesAreTheSameOnAnyNumberOfRanks(t *testing.T) {
	var want []string
	for _, c := range []struct {
		ranks   int
		setting string
	}{{1, "GOMPI_SIMD=auto"}, {2, "GOMPI_SIMD=none"}, {3, "GOMPI_TRANSPORT=tcp"}, {7, "GOMPI_TRANSPORT=auto"}} {
		o := programtest.Job{Ranks: c.ranks, Options: []string{"-x", c.setting}, Args: []string{"-grid", "37", "-every", "1"}}.Run(t)
		got := regexp.MustCompile(`iteration \d+: residual \d\.\d{16}e.*`).FindAllString(o.Stdout, -1)
		if want == nil {
			want = got
		}
		if o.Status != 0 || len(got) < 100 || !slices.Equal(got, want) {
			t.Errorf("%d ranks with %s end with status %d, and print\n%s%s\nwant\n%s", c.ranks, c.setting, o.Status, o.Stdout, o.Stderr, strings.Join(want, "\n"))
		}
	}
}

func TestStoppingEarlyFailsTheCheck(t *testing.T) {
	programtest.Fails(t, "after 5 iterations the result is", "-grid", "20", "-iterations", "5")
}

func TestBadGrid(t *testing.T) {
	programtest.Fails(t, "-grid: want a whole number from 1 to 10000", "-grid", "0")
}
