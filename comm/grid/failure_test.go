package grid_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestBadHalosAreRefused(t *testing.T) {
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{1, 1}, []bool{true, false})
		refused := func(g *grid.Grid, elements int, size []int, width int, words string) error {
			_, err := grid.NewHalo(g, accel.Host(make([]float32, elements)), size, width)
			return ranktest.Says(err, nil, "halo", words)
		}
		many := newGrid(t, c, make([]int, 11), slices.Repeat([]bool{true}, 11))
		_, pointers := grid.NewHalo(g, accel.Host(make([]*int, 9)), []int{1, 1}, 1)
		check(t, refused(g, 6, []int{2, 3}, 1, "the field has 6 elements, and a block of [2 3] with a halo of 1 has 20"),
			refused(g, 4, []int{2}, 1, "want 2 lengths"), refused(g, 0, []int{2, 2}, -1, "all 0 or more"),
			refused(g, 30, []int{1, 2}, 2, "thinner than the halo of 2 along axis 0"),
			refused(g, 0, []int{1 << 32, 1 << 32}, 0, "the field has 0 elements"),
			refused(many, 1, slices.Repeat([]int{1}, 11), 0, "the limit is 10"),
			refused(nil, 9, []int{1, 1}, 1, "not one from New"), refused(new(grid.Grid), 9, []int{1, 1}, 1, "not one from New"),
			ranktest.Says(pointers, nil, "*int"), ranktest.Says(new(grid.Halo).Exchange(t.Context()), nil, "not one from NewHalo"),
			(*grid.Halo)(nil).Close(), (*grid.Grid)(nil).Close(), new(grid.Grid).Close())
		check(t, g.Close(), g.Close(), refused(g, 9, []int{1, 1}, 1, "closed"))
	})
}

func TestAHaloThatFailsOnOneRankLeavesTheLaterOnesMatched(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{2}, nil)
		n := 2 - c.Rank()
		if _, err := grid.NewHalo(g, accel.Host(make([]int, n+4)), []int{n}, 2); (err != nil) != (c.Rank() == 1) {
			t.Errorf("a wide halo has given %v", err)
		}
		field := []int{-1, c.Rank(), -1}
		h, err := grid.NewHalo(g, accel.Host(field), []int{1}, 1)
		check(t, err, h.Exchange(t.Context()))
		if field[2-2*c.Rank()] != 1-c.Rank() {
			t.Errorf("the field is %v", field)
		}
	})
}

func TestBlocksThatDoNotFitTogetherAreAMismatch(t *testing.T) {
	for _, cells := range [][]int{{3, 4}, {3, 40 << 10}, {50 << 10, 40 << 10}, {0, 4}} {
		commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
			n := cells[c.Rank()]
			h, err := grid.NewHalo(newGrid(t, c, []int{2, 1}, nil), accel.Host(make([]int, 3*(n+2))), []int{1, n}, 1)
			check(t, err)
			check(t, ranktest.Says(h.Exchange(t.Context()), comm.ErrMismatch, "halo", fmt.Sprintf(" %d", 8*cells[0]), fmt.Sprintf(" %d", 8*cells[1])), collective.Barrier(t.Context(), c))
		})
	}
}

func TestTheEndOfAContextBreaksTheGridAlone(t *testing.T) {
	commtest.Run(t, 3, func(t *testing.T, c *comm.Comm) {
		f := array{[]int{3}, nil, []int{9}, 1}.newField(t, c, nil, ranktest.InSlice)
		check(t, collective.Barrier(t.Context(), c))
		switch c.Rank() {
		case 0:
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			check(t, ranktest.Says(f.Exchange(ctx), context.DeadlineExceeded, "halo"))
		case 2:
			check(t, ranktest.Says(f.Exchange(t.Context()), nil, "halo", "rank 0"))
		}
		check(t, collective.Barrier(t.Context(), c))
		if c.Rank() != 1 {
			check(t, ranktest.Says(f.Exchange(t.Context()), nil, "halo"))
		}
	})
}

func TestADeadNeighbourFailsAnExchange(t *testing.T) {
	for _, cells := range []int{5, 40 << 10} {
		commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
			g, err := grid.New(t.Context(), c, []int{2, 1}, nil)
			check(t, err)
			h, err := grid.NewHalo(g, accel.Host(make([]int, 3*(cells+2))), []int{1, cells}, 1)
			check(t, err, h.Exchange(t.Context()))
			if c.Rank() == 1 {
				_, err := comm.Recv(t.Context(), c, accel.Host([]int{}), 0, 0)
				check(t, err)
				commtest.Kill(c)
			}
			check(t, comm.Send(t.Context(), c, accel.Host([]int{}), 1, 0), ranktest.Says(h.Exchange(t.Context()), comm.ErrPeerLost, "halo", "rank 1"), g.Close())
		})
	}
}

// Rank 2 does not begin its exchange until rank 1 has had its error.
func TestEveryWaitLearnsOfADeathWhileAnotherRankIsLate(t *testing.T) {
	for name, wait := range map[string]func(ctx context.Context, r comm.Request) error{
		"Wait": func(ctx context.Context, r comm.Request) error { return r.Wait(ctx) },
		"WaitAny": func(ctx context.Context, r comm.Request) error {
			_, _, err := comm.WaitAny(ctx, []comm.Request{r})
			return err
		},
		"Done": func(ctx context.Context, r comm.Request) error {
			<-r.Done()
			return r.Wait(ctx)
		},
		"Test": func(_ context.Context, r comm.Request) error {
			for {
				if over, err := r.Test(); over {
					return err
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			commtest.Run(t, 3, func(t *testing.T, c *comm.Comm) {
				g, err := grid.New(t.Context(), c, []int{3}, nil)
				check(t, err)
				h, err := grid.NewHalo(g, accel.Host(make([]int, 3)), []int{1}, 1)
				check(t, err, collective.Barrier(t.Context(), c))
				switch c.Rank() {
				case 0:
					_, _, err := comm.RecvValue[string](t.Context(), c, 1, 0)
					check(t, err)
					commtest.Kill(c)
				case 1:
					r, err := h.Start()
					check(t, err, comm.SendValue(t.Context(), c, "die", 0, 0), ranktest.Says(wait(t.Context(), r), comm.ErrPeerLost, "rank 0"))
				}
				_, err = c.Shrink(t.Context())
				check(t, err)
			})
		})
	}
}

func TestAStallReportNamesTheHalo(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		f := sheet(3).newField(t, c, nil, ranktest.InSlice)
		if c.Rank() == 0 {
			r := f.begin()
			r.Done()
			if status := opaque.Unwrap(c).Env().Control.Status(); !strings.Contains(status, "halo 0 on world/1:0") {
				t.Errorf("the status is %q", status)
			}
			check(t, collective.Barrier(t.Context(), c), r.Wait(t.Context()))
		} else {
			check(t, collective.Barrier(t.Context(), c), f.Exchange(t.Context()))
		}
	})
}

func TestADeviceMayGoBeforeItsHalo(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{2}, nil)
		d, err := emu.Open(0)
		check(t, err)
		owner, err := accel.Alloc[int](d, 3)
		check(t, err)
		field, err := accel.Wrap[int](d, owner.Addr(), 3)
		check(t, err)
		h, err := grid.NewHalo(g, field, []int{1}, 1)
		check(t, err, h.Exchange(t.Context()), collective.Barrier(t.Context(), c))
		r, err := h.Start()
		check(t, err, field.Free(), ranktest.Says(r.Wait(t.Context()), nil, "freed"), d.Close(), collective.Barrier(t.Context(), c), g.Close())
	})
}

func TestCloseEndsWhatIsRunning(t *testing.T) {
	for name, end := range map[string]func(f *field) error{
		"a request, by the halo": func(f *field) error {
			r := f.begin()
			return errors.Join(f.Close(), ranktest.Says(r.Wait(f.t.Context()), nil, "closed during an exchange"))
		},
		"a request, by the grid": func(f *field) error {
			r := f.begin()
			return errors.Join(f.grid.Close(), ranktest.Says(r.Wait(f.t.Context()), nil, "closed during an exchange"))
		},
		"a call, by the grid": func(f *field) error {
			closed := make(chan error)
			time.AfterFunc(10*time.Millisecond, func() { closed <- f.grid.Close() })
			return errors.Join(ranktest.Says(f.Exchange(f.t.Context()), nil, "closed"), <-closed)
		},
		"a call, by the halo": func(f *field) error {
			closed := make(chan error)
			time.AfterFunc(10*time.Millisecond, func() { closed <- f.Close() })
			return errors.Join(ranktest.Says(f.Exchange(f.t.Context()), nil, "closed"), <-closed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
				f := sheet(9<<10).newField(t, c, nil, ranktest.InShared)
				check(t, collective.Barrier(t.Context(), c))
				if c.Rank() == 0 {
					check(t, end(f), ranktest.Says(f.Exchange(t.Context()), comm.ErrClosed))
				}
				check(t, collective.Barrier(t.Context(), c))
			})
		})
	}
}

func TestAFreedFieldIsAnError(t *testing.T) {
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
		field, err := comm.Alloc[int](c, 3)
		check(t, err)
		h, err := grid.NewHalo(newGrid(t, c, []int{1}, []bool{true}), field, []int{1}, 1)
		check(t, err, field.Free(), ranktest.Says(h.Exchange(t.Context()), nil, "the field", "freed"))
	})
}
