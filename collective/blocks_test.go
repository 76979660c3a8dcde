package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// refusedOnRankOne has one of three ranks make bad calls on parts of a buffer. They must leave
// that, and the communicator, as they were.
func refusedOnRankOne(t *testing.T, calls func(ctx context.Context, c *comm.Comm, x ints) error) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) (err error) {
			if c.Rank() == 1 {
				values := []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
				x := accel.Host(slices.Clone(values))
				err = errors.Join(calls(ctx, c, x), holds(x, values...))
			}
			return errors.Join(err, expect(ctx, c, reduce.Sum, 2, 1, 3))
		})
	})
}

func planError(p *collective.Plan, err error) error {
	if p != nil {
		return nil
	}
	return err
}

func TestBadCounts(t *testing.T) {
	refusedOnRankOne(t, func(ctx context.Context, c *comm.Comm, x ints) (err error) {
		all, own, other, good := x.Slice(0, 6), x.Slice(6, 8), x.Slice(6, 12), []int{2, 2, 2}
		for says, counts := range map[string][]int{
			"there are 0 counts":       nil,
			"there are 2 counts":       {4, 2},
			"there are 4 counts":       {2, 2, 2, 0},
			" is -1":                   {5, 2, -1},
			"add up to 5, and it has":  {2, 2, 1},
			"more than its 6 elements": {2, 2, 3},
			"add up to more than":      {math.MaxInt, 2, math.MaxInt},
			"to more than its":         {1<<62 + 2, 2, 2}, // its bytes wrap round to the right number
		} {
			for _, refusal := range []error{
				collective.Gatherv(ctx, c, all, own, counts, 1), planError(collective.PlanGatherv(c, all, own, counts, 1)),
				collective.Scatterv(ctx, c, own, all, counts, 1), planError(collective.PlanScatterv(c, own, all, counts, 1)),
				collective.Allgatherv(ctx, c, all, own, counts), planError(collective.PlanAllgatherv(c, all, own, counts)),
				collective.ReduceScatterv(ctx, c, own, all, counts, reduce.Sum), planError(collective.PlanReduceScatterv(c, own, all, counts, reduce.Sum)),
				collective.Alltoallv(ctx, c, all, other, counts, good), planError(collective.PlanAlltoallv(c, all, other, counts, good)),
				collective.Alltoallv(ctx, c, all, other, good, counts), planError(collective.PlanAlltoallv(c, all, other, good, counts)),
			} {
				err = errors.Join(err, ranktest.Says(refusal, nil, "v on world", says))
			}
		}
		return err
	})
}

func TestBadLengthsAndRoots(t *testing.T) {
	refusedOnRankOne(t, func(ctx context.Context, c *comm.Comm, x ints) error {
		six, five, three, two, none := x.Slice(0, 6), x.Slice(0, 5), x.Slice(6, 9), x.Slice(6, 8), ints{}
		return errors.Join(
			ranktest.Says(collective.Gather(ctx, c, five, two, 1), nil, "dst has 5 elements", "3 ranks"),
			ranktest.Says(collective.Gather(ctx, c, six, three, 1), nil, "dst has 6 elements and src has 3"),
			ranktest.Says(collective.Gather(ctx, c, none, two, 1), nil, "dst has 0 elements and src has 2"),
			ranktest.Says(collective.Gather(ctx, c, six, none, 1), nil, "dst has 6 elements and src has 0"),
			ranktest.Says(collective.Scatter(ctx, c, two, five, 1), nil, "src has 5 elements", "3 ranks"),
			ranktest.Says(collective.Scatter(ctx, c, three, six, 1), nil, "dst has 3 elements and src has 6"),
			ranktest.Says(collective.Scatter(ctx, c, two, none, 1), nil, "dst has 2 elements and src has 0"),
			ranktest.Says(collective.Allgather(ctx, c, two, x.Slice(0, 2)), nil, "dst has 2 elements"),
			ranktest.Says(collective.Alltoall(ctx, c, six, three), nil, "dst has 6 elements and src has 3"),
			ranktest.Says(collective.Alltoall(ctx, c, five, three), nil, "dst has 5 elements"),
			ranktest.Says(collective.ReduceScatter(ctx, c, three, six, reduce.Sum), nil, "dst has 3 elements and src has 6"),
			ranktest.Says(collective.Scan(ctx, c, three, six, reduce.Sum), nil, "dst has 3 elements and src has 6"),
			ranktest.Says(collective.Exscan(ctx, c, none, six, reduce.Sum), nil, "dst has 0 elements and src has 6"),
			ranktest.Says(collective.Gatherv(ctx, c, six, three, []int{2, 2, 2}, 1), nil, "2 in one and 3 in the other"),
			ranktest.Says(collective.Scatterv(ctx, c, none, six, []int{2, 2, 2}, 1), nil, "0 in one and 2 in the other"),
			ranktest.Says(collective.Allgatherv(ctx, c, six, two, []int{2, 1, 3}), nil, "1 in one and 2 in the other"),
			ranktest.Says(collective.ReduceScatterv(ctx, c, two, six, []int{2, 1, 3}, reduce.Sum), nil, "2 in one and 1 in the other"),
			ranktest.Says(collective.Alltoallv(ctx, c, six, three, []int{2, 2, 2}, []int{1, 1, 1}), nil, "2 in one and 1 in the other"),
			ranktest.Says(collective.Bcast(ctx, c, six, 3), nil, "root 3"),
			ranktest.Says(collective.Gather(ctx, c, six, two, -1), nil, "root -1"),
			ranktest.Says(collective.Scatterv(ctx, c, two, six, []int{2, 2, 2}, 3), nil, "root 3"),
			ranktest.Says(collective.Bcast(ctx, c, accel.Host([]string{""}), 1), nil, "pointer"),
			ranktest.Says(planError(collective.PlanScan(c, six, six, reduce.Op{})), nil, "zero Op"),
			ranktest.Says(planError(collective.PlanAllgather(nil, six, two)), nil, "communicator"),
		)
	})
}

func TestBadOverlaps(t *testing.T) {
	refusedOnRankOne(t, func(ctx context.Context, c *comm.Comm, x ints) (err error) {
		all, counts := x.Slice(0, 6), []int{2, 2, 2}
		for _, first := range []int{0, 1, 3, 4, 5} { // this rank's block starts at 2
			part := x.Slice(first, first+2)
			for _, refusal := range []error{
				collective.Gather(ctx, c, all, part, 1), collective.Gatherv(ctx, c, all, part, counts, 1),
				collective.Scatter(ctx, c, part, all, 1), collective.Scatterv(ctx, c, part, all, counts, 1),
				collective.Allgather(ctx, c, all, part), collective.Allgatherv(ctx, c, all, part, counts),
				collective.ReduceScatter(ctx, c, part, all, reduce.Sum), collective.ReduceScatterv(ctx, c, part, all, counts, reduce.Sum),
			} {
				err = errors.Join(err, ranktest.Says(refusal, nil, "overlap"))
			}
		}
		return errors.Join(err,
			ranktest.Says(collective.Alltoall(ctx, c, all, x.Slice(5, 11)), nil, "overlap"),
			ranktest.Says(collective.Scan(ctx, c, all, x.Slice(1, 7), reduce.Sum), nil, "overlap"),
			// The rank's own block is in one place, and the others are not.
			ranktest.Says(collective.Alltoallv(ctx, c, all, x.Slice(1, 7), counts, []int{1, 2, 3}), nil, "overlap"),
			ranktest.Says(collective.Alltoallv(ctx, c, all, all, counts, []int{1, 2, 3}), nil, "same counts"),
		)
	})
}

// inPlace carries out a literal in one buffer, passed twice, or once and as the rank's block of it.
func (l literal) inPlace(ctx context.Context, c *comm.Comm, stretch int, twice bool, form int) error {
	src, want := stretched(l.src[c.Rank()], stretch), stretched(l.want[c.Rank()], stretch)
	x := accel.Host(make([]int32, max(len(src), len(want))))
	part := func(n int) ints {
		if n == 0 || n == x.Len() {
			return x.Slice(0, n)
		}
		first := l.own[c.Rank()] * stretch
		return x.Slice(first, first+n)
	}
	result, o := part(len(want)), operands{c, part(len(want)), part(len(src)), stretch}
	copy(o.src.Elems(), src)
	if twice {
		o.dst, o.src = x, x
	}
	return errors.Join(l.inForm(ctx, o, form), holds(result, want...))
}

func TestInPlaceInBothSpellings(t *testing.T) {
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) error {
		for turn, stretch := range []int{1, 1, 10_001, 10_001} {
			for _, l := range literals {
				if l.name == "alltoallv" {
					continue // its counts do not allow it
				}
				twice := (turn+c.Rank())%2 == 0
				if err := l.inPlace(ctx, c, stretch, twice, turn%3); err != nil {
					return fmt.Errorf("%s, stretched by %d, passed twice %v: %w", l.name, stretch, twice, err)
				}
			}
		}
		counts := [][]int{{1, 2, 0}, {2, 0, 1}, {0, 1, 2}}[c.Rank()]
		x := accel.Host(slices.Clone(threeEach[c.Rank()]))
		return errors.Join(
			collective.Alltoallv(ctx, c, x, x, counts, counts),
			holds(x, perRank{{1, 10, 20}, {2, 3, 100}, {30, 200, 300}}[c.Rank()]...),
		)
	})
}

func TestWhatOnlyTheRootUsesIsLeftAloneElsewhere(t *testing.T) {
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) error {
		all, counts, want := accel.Host([]int32{-1, -1}), []int{-5}, []int32{-1, -1}
		if c.Rank() == 0 {
			all, counts, want = accel.Host(make([]int32, 3)), []int{1, 1, 1}, []int32{1, 20, 300}
		}
		back := accel.Host([]int32{0})
		return errors.Join(
			collective.Gatherv(ctx, c, all, accel.Host(oneEach[c.Rank()]), counts, 0),
			collective.Scatterv(ctx, c, back, all, counts, 0),
			holds(all, want...), holds(back, oneEach[c.Rank()]...),
		)
	})
}

func TestCountsThatDifferBetweenRanks(t *testing.T) {
	of := func(n int) ints { return accel.Host(make([]int32, n)) }
	for name, call := range map[string]func(ctx context.Context, c *comm.Comm, odd int) error{
		"gatherv": func(ctx context.Context, c *comm.Comm, odd int) error {
			return collective.Gatherv(ctx, c, of(3), of(1-odd), []int{1, 1, 1}, 0)
		},
		"scatterv": func(ctx context.Context, c *comm.Comm, odd int) error {
			return collective.Scatterv(ctx, c, of(1+odd), of(3), []int{1, 1, 1}, 0)
		},
		"allgatherv": func(ctx context.Context, c *comm.Comm, odd int) error {
			return collective.Allgatherv(ctx, c, of(3), of(1), []int{1 + odd, 1 - odd, 1})
		},
		"alltoallv": func(ctx context.Context, c *comm.Comm, odd int) error {
			return collective.Alltoallv(ctx, c, of(3), of(3), []int{1, 1, 1}, []int{1 + odd, 1 - odd, 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, transports, func(t *testing.T, cfg comm.Config) {
				ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
					return ranktest.Says(call(ctx, c, c.Rank()/2), comm.ErrMismatch, name, "rank 2")
				})
			})
		})
	}
}
