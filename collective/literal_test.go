package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

type (
	ints    = accel.Buffer[int32]
	perRank = [3][]int32
)

// operands are one rank's arguments. Each element of a literal stands for stretch of theirs.
type operands struct {
	c        *comm.Comm
	dst, src ints
	stretch  int
}

func (o operands) counts(n ...int) []int {
	for i := range n {
		n[i] *= o.stretch
	}
	return n
}

// rootCounts are those of Gatherv and Scatterv, which only rank 1 has.
func (o operands) rootCounts() []int {
	if o.c.Rank() != 1 {
		return nil
	}
	return o.counts(2, 1, 0)
}

func (o operands) allCounts() (dst, src []int) {
	sends, r := [3][3]int{{1, 2, 0}, {0, 0, 1}, {3, 1, 2}}, o.c.Rank()
	return o.counts(sends[0][r], sends[1][r], sends[2][r]), o.counts(sends[r][:]...)
}

// A literal is a collective on three ranks, with what they pass and get. Where that is nil,
// they pass the zero Buffer.
type literal struct {
	name      string
	src, want perRank
	own       []int // where each rank's block starts, if only one of dst and src has blocks
	call      func(context.Context, operands) error
	plan      func(operands) (*collective.Plan, error)
}

var (
	oneEach   = perRank{{1}, {20}, {300}}
	twoEach   = perRank{{1, 2}, {10, 20}, {100, 200}}
	threeEach = perRank{{1, 2, 3}, {10, 20, 30}, {100, 200, 300}}
)

var literals = []literal{
	{"barrier", perRank{}, perRank{}, nil,
		func(ctx context.Context, o operands) error { return collective.Barrier(ctx, o.c) },
		func(o operands) (*collective.Plan, error) { return collective.PlanBarrier(o.c) }},
	{"bcast", perRank{2: {7, 8}}, perRank{{7, 8}, {7, 8}, nil}, nil,
		func(ctx context.Context, o operands) error { return collective.Bcast(ctx, o.c, o.either(), 2) },
		func(o operands) (*collective.Plan, error) { return collective.PlanBcast(o.c, o.either(), 2) }},
	{"allreduce", twoEach, perRank{{111, 222}, {111, 222}, {111, 222}}, nil,
		func(ctx context.Context, o operands) error {
			return collective.Allreduce(ctx, o.c, o.dst, o.src, reduce.Sum)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanAllreduce(o.c, o.dst, o.src, reduce.Sum)
		}},
	{"reduce", twoEach, perRank{1: {1000, 8000}}, nil,
		func(ctx context.Context, o operands) error {
			return collective.Reduce(ctx, o.c, o.dst, o.src, reduce.Prod, 1)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanReduce(o.c, o.dst, o.src, reduce.Prod, 1)
		}},
	{"scan", twoEach, perRank{{1, 2}, {5, 11}, {37, 74}}, nil,
		func(ctx context.Context, o operands) error {
			return collective.Scan(ctx, o.c, o.dst, o.src, reduce.Avg)
		},
		func(o operands) (*collective.Plan, error) { return collective.PlanScan(o.c, o.dst, o.src, reduce.Avg) }},
	{"exscan", twoEach, perRank{nil, {1, 2}, {11, 22}}, nil,
		func(ctx context.Context, o operands) error {
			return collective.Exscan(ctx, o.c, o.dst, o.src, reduce.Sum)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanExscan(o.c, o.dst, o.src, reduce.Sum)
		}},
	{"reducescatter", threeEach, perRank{{111}, {222}, {333}}, []int{0, 1, 2},
		func(ctx context.Context, o operands) error {
			return collective.ReduceScatter(ctx, o.c, o.dst, o.src, reduce.Sum)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanReduceScatter(o.c, o.dst, o.src, reduce.Sum)
		}},
	{"reducescatterv", threeEach, perRank{{111}, nil, {222, 333}}, []int{0, 1, 1},
		func(ctx context.Context, o operands) error {
			return collective.ReduceScatterv(ctx, o.c, o.dst, o.src, o.counts(1, 0, 2), reduce.Sum)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanReduceScatterv(o.c, o.dst, o.src, o.counts(1, 0, 2), reduce.Sum)
		}},
	{"gather", twoEach, perRank{2: {1, 2, 10, 20, 100, 200}}, []int{0, 2, 4},
		func(ctx context.Context, o operands) error { return collective.Gather(ctx, o.c, o.dst, o.src, 2) },
		func(o operands) (*collective.Plan, error) { return collective.PlanGather(o.c, o.dst, o.src, 2) }},
	{"gatherv", perRank{{1, 2}, {10}, nil}, perRank{1: {1, 2, 10}}, []int{0, 2, 3},
		func(ctx context.Context, o operands) error {
			return collective.Gatherv(ctx, o.c, o.dst, o.src, o.rootCounts(), 1)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanGatherv(o.c, o.dst, o.src, o.rootCounts(), 1)
		}},
	{"scatter", perRank{2: {1, 2, 10, 20, 100, 200}}, twoEach, []int{0, 2, 4},
		func(ctx context.Context, o operands) error { return collective.Scatter(ctx, o.c, o.dst, o.src, 2) },
		func(o operands) (*collective.Plan, error) { return collective.PlanScatter(o.c, o.dst, o.src, 2) }},
	{"scatterv", perRank{1: {1, 2, 10}}, perRank{{1, 2}, {10}, nil}, []int{0, 2, 3},
		func(ctx context.Context, o operands) error {
			return collective.Scatterv(ctx, o.c, o.dst, o.src, o.rootCounts(), 1)
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanScatterv(o.c, o.dst, o.src, o.rootCounts(), 1)
		}},
	{"allgather", oneEach, perRank{{1, 20, 300}, {1, 20, 300}, {1, 20, 300}}, []int{0, 1, 2},
		func(ctx context.Context, o operands) error { return collective.Allgather(ctx, o.c, o.dst, o.src) },
		func(o operands) (*collective.Plan, error) { return collective.PlanAllgather(o.c, o.dst, o.src) }},
	{"allgatherv", perRank{nil, {4, 5}, {6}}, perRank{{4, 5, 6}, {4, 5, 6}, {4, 5, 6}}, []int{0, 0, 2},
		func(ctx context.Context, o operands) error {
			return collective.Allgatherv(ctx, o.c, o.dst, o.src, o.counts(0, 2, 1))
		},
		func(o operands) (*collective.Plan, error) {
			return collective.PlanAllgatherv(o.c, o.dst, o.src, o.counts(0, 2, 1))
		}},
	{"alltoall", threeEach, perRank{{1, 10, 100}, {2, 20, 200}, {3, 30, 300}}, nil,
		func(ctx context.Context, o operands) error { return collective.Alltoall(ctx, o.c, o.dst, o.src) },
		func(o operands) (*collective.Plan, error) { return collective.PlanAlltoall(o.c, o.dst, o.src) }},
	{"alltoallv", perRank{{1, 2, 3}, {10}, {100, 200, 300, 400, 500, 600}}, perRank{{1, 100, 200, 300}, {2, 3, 400}, {10, 500, 600}}, nil,
		func(ctx context.Context, o operands) error {
			from, to := o.allCounts()
			return collective.Alltoallv(ctx, o.c, o.dst, o.src, from, to)
		},
		func(o operands) (*collective.Plan, error) {
			from, to := o.allCounts()
			return collective.PlanAlltoallv(o.c, o.dst, o.src, from, to)
		}},
}

// either returns the only operand of a broadcast.
func (o operands) either() ints {
	if o.src.Len() > 0 {
		return o.src
	}
	return o.dst
}

func stretched(values []int32, by int) (long []int32) {
	for _, v := range values {
		long = append(long, slices.Repeat([]int32{v}, by)...)
	}
	return long
}

// holds returns an error unless a buffer, wherever it is, has these elements.
func holds(b ints, want ...int32) error {
	got := make([]int32, b.Len())
	if err := accel.Copy(accel.Host(got), b); err != nil || slices.Equal(got, want) {
		return err
	}
	return fmt.Errorf("got %s, want %s", runsOf(got), runsOf(want))
}

// runsOf describes elements by the length and the value of each run of equal ones.
func runsOf(values []int32) string {
	var runs []string
	first := 0
	for i, v := range values {
		if i+1 == len(values) || values[i+1] != v {
			runs, first = append(runs, fmt.Sprintf("%d of %d", i+1-first, v)), i+1
		}
	}
	return "[" + strings.Join(runs, ", ") + "]"
}

// A placer returns a buffer with some elements.
type placer func([]int32) (ints, error)

func onHost(values []int32) (ints, error) { return accel.Host(values), nil }

// eachLiteral has do carry out every literal, on operands that are placed so, and checks them after.
func eachLiteral(c *comm.Comm, stretch int, place placer, do func(literal, operands) error) error {
	for _, l := range literals {
		src, want := stretched(l.src[c.Rank()], stretch), stretched(l.want[c.Rank()], stretch)
		o := operands{c: c, stretch: stretch}
		var err error
		if src != nil {
			o.src, err = place(slices.Clone(src))
		}
		if want != nil && err == nil {
			o.dst, err = place(slices.Repeat([]int32{-1}, len(want)))
		}
		if err == nil {
			err = errors.Join(do(l, o), holds(o.dst, want...), holds(o.src, src...), o.dst.Free(), o.src.Free())
		}
		if err != nil {
			return fmt.Errorf("%s, stretched by %d: %w", l.name, stretch, err)
		}
	}
	return nil
}

func startAndWait(ctx context.Context, p *collective.Plan) error {
	r, err := p.Start()
	return errors.Join(err, r.Wait(ctx))
}

// inForm carries out a literal as a plain call, by Run or by Start.
func (l literal) inForm(ctx context.Context, o operands, form int) error {
	if form == 0 {
		return l.call(ctx, o)
	}
	p, err := l.plan(o)
	switch {
	case err != nil:
		return err
	case form == 1:
		return errors.Join(p.Run(ctx), p.Close())
	}
	return errors.Join(startAndWait(ctx, p), p.Close())
}

func TestEveryCollectiveInEveryForm(t *testing.T) {
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) error {
		for turn, stretch := range []int{1, 1, 1, 20_001} {
			form := (turn + c.Rank()) % 3 // so the ranks never have the same
			if err := eachLiteral(c, stretch, onHost, func(l literal, o operands) error { return l.inForm(ctx, o, form) }); err != nil {
				return fmt.Errorf("in form %d: %w", form, err)
			}
		}
		return nil
	})
}

func TestAllreduceValue(t *testing.T) {
	ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		mean, meanErr := collective.AllreduceValue(ctx, c, []float64{1, 2, 4.5}[c.Rank()], reduce.Avg)
		all, allErr := collective.AllreduceValue(ctx, c, c.Rank() != 1, reduce.And)
		if mean != 2.5 || all {
			return fmt.Errorf("got %v and %v, want 2.5 and false", mean, all)
		}
		_, err := collective.AllreduceValue(ctx, c, "text", reduce.Max)
		return errors.Join(meanErr, allErr, ranktest.Says(err, nil, "allreduce", "string"))
	})
}
