package main

import (
	"fmt"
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

func TestStoppingEarlyFailsTheCheck(t *testing.T) {
	programtest.Fails(t, "after 5 iterations the result is", "-grid", "20", "-iterations", "5")
}

func TestBadGrid(t *testing.T) {
	programtest.Fails(t, "-grid: want a whole number from 1 to 10000", "-grid", "0")
}
