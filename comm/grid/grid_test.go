package grid_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newGrid(t *testing.T, c *comm.Comm, dims []int, periodic []bool) *grid.Grid {
	t.Helper()
	g, err := grid.New(t.Context(), c, dims, periodic)
	check(t, err)
	t.Cleanup(func() { check(t, g.Close()) })
	return g
}

func TestRanksAreRowMajorAndShiftsWrapOnlyWherePeriodic(t *testing.T) {
	commtest.Run(t, 6, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{2, 0}, []bool{false, true})
		row, column := c.Rank()/3, c.Rank()%3
		if !slices.Equal(g.Dims(), []int{2, 3}) || !slices.Equal(g.Coords(), []int{row, column}) {
			t.Errorf("the rank is at %v of %v", g.Coords(), g.Dims())
		}
		above, below := []int{comm.NoRank, column}[row], []int{3 + column, comm.NoRank}[row]
		left, right := 3*row+(column+2)%3, 3*row+(column+1)%3
		for _, test := range [][4]int{
			{0, 1, above, below},
			{0, -1, below, above},
			{0, 2, comm.NoRank, comm.NoRank},
			{0, 0, c.Rank(), c.Rank()},
			{1, 1, left, right},
			{1, -7, right, left},
			{1, 3, c.Rank(), c.Rank()},
		} {
			if from, to := g.Shift(test[0], test[1]); from != test[2] || to != test[3] {
				t.Errorf("Shift(%d, %d) is %d, %d, want %v", test[0], test[1], from, to, test[2:])
			}
		}
	})
}

func TestBlocksCoverAnArray(t *testing.T) {
	commtest.Run(t, 4, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{4, 1}, nil)
		for rows, want := range map[int][5]int{0: {}, 2: {0, 1, 2, 2, 2}, 8: {0, 2, 4, 6, 8}, 11: {0, 3, 6, 9, 11}} {
			start, size := g.Block([]int{rows, 5})
			if r := c.Rank(); !slices.Equal(start, []int{want[r], 0}) || !slices.Equal(size, []int{want[r+1] - want[r], 5}) {
				t.Errorf("of %d rows, the block is %v from %v", rows, size, start)
			}
		}
	})
}

func TestBadGridsAreRefusedAndLeaveTheCommunicatorWorking(t *testing.T) {
	ranktest.Run(t, 4, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		refused := func(dims []int, periodic []bool, target error, words string) error {
			_, err := grid.New(ctx, c, dims, periodic)
			return ranktest.Says(err, target, "grid on world", words)
		}
		return errors.Join(refused(nil, nil, nil, "no dimensions"), refused([]int{3, 0}, nil, nil, "4 ranks do not make a grid of [3 0]"),
			refused([]int{2, 1}, nil, nil, "do not make"), refused([]int{-2, -2}, nil, nil, "do not make"),
			refused([]int{0, 0}, []bool{true}, nil, "periodic has 1"),
			refused([]int{4}, []bool{c.Rank() == 2}, comm.ErrMismatch, "rank 2 has the dimensions [4], periodic [true], and rank 0 has [4], periodic [false]"),
			collective.Barrier(ctx, c))
	})
	if _, err := grid.New(t.Context(), nil, []int{0}, nil); err == nil {
		t.Error("a nil communicator has made a grid")
	}
}

func TestABadAxisOrSizePanicsWithItsValue(t *testing.T) {
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{0, 0}, nil)
		for want, call := range map[string]func(){
			"axis 2 is out of range": func() { g.Shift(2, 1) },
			"[7] is not the size":    func() { g.Block([]int{7}) },
			"[7 -1] is not the size": func() { g.Block([]int{7, -1}) },
		} {
			func() {
				defer func() {
					if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
						t.Errorf("the panic is %q, want %q", got, want)
					}
				}()
				call()
			}()
		}
	})
}
