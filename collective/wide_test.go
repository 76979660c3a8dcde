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

// brain is a bfloat16 as another package would define it.
type brain uint16

func (b brain) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// expectWide checks both wide collectives, with n copies of a value in each block.
func expectWide[T any](ctx context.Context, c *comm.Comm, op reduce.Op, n int, value T, want float32) error {
	all, block, src := make([]float32, n*c.Size()), make([]float32, n), accel.Host(slices.Repeat([]T{value}, n*c.Size()))
	err := errors.Join(collective.AllreduceWide(ctx, c, accel.Host(all), src, op), allEqual(all, want),
		collective.ReduceScatterWide(ctx, c, accel.Host(block), src, op), allEqual(block, want))
	if err != nil {
		return fmt.Errorf("%v of %T: %w", op, value, err)
	}
	return nil
}

func TestWideResultsAreNotRounded(t *testing.T) {
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) (err error) {
		for _, n := range []int{1, 50_000} {
			err = errors.Join(err,
				expectWide(ctx, c, reduce.Sum, n, reduce.NewBFloat16([]float32{256, 0, 1}[c.Rank()]), 257),
				expectWide(ctx, c, reduce.Sum, n, []brain{0x4380, 0, 0x3f80}[c.Rank()], 257),
				expectWide(ctx, c, reduce.Sum, n, reduce.NewFloat8E4M3(448), 1344),
				expectWide(ctx, c, reduce.Prod, n, reduce.NewFloat8E5M2(1024), 1<<30),
				expectWide(ctx, c, reduce.Avg, n, reduce.NewFloat16(float32(c.Rank()/2)), float32(1)/3),
				expectWide(ctx, c, reduce.ScaledSum(0x1p-20), n, reduce.NewFloat16(0x1p-20), 0x3p-40))
		}
		return err
	})
}

func TestTwoRanksExchangeTheSourcesOfAWideAllreduce(t *testing.T) {
	needSharedMemory(t)
	for ranks, want := range map[int]string{2: "whole", 3: "sliced"} {
		ranktest.Run(t, ranks, comm.Config{Transport: "shm", Offload: "host"}, func(ctx context.Context, c *comm.Comm) error {
			const n = 256 << 10
			err := collective.AllreduceWide(ctx, c, accel.Host(make([]float32, n)), accel.Host(make([]brain, n)), reduce.Sum)
			if route := c.LastRoute(); err == nil && route.Algorithm != want {
				err = fmt.Errorf("%d ranks went by %v, want %s", ranks, route, want)
			}
			return err
		})
	}
}

func TestBadWideCalls(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		floats := accel.Host(make([]float32, 8))
		halves, err := accel.View[reduce.Float16](floats)
		apart := accel.Host(make([]reduce.Float16, 9))
		return errors.Join(err,
			ranktest.Says(collective.AllreduceWide(ctx, c, floats, apart, reduce.Sum), nil, "allreducewide on world: dst has 8 elements and src has 9"),
			ranktest.Says(collective.ReduceScatterWide(ctx, c, floats.Slice(0, 4), apart, reduce.Sum), nil, "reducescatterwide", "each of the 2 ranks"),
			ranktest.Says(collective.AllreduceWide(ctx, c, floats, halves.Slice(0, 8), reduce.Sum), nil, "cannot work in place"),
			ranktest.Says(collective.AllreduceWide(ctx, c, floats, floats, reduce.Sum), nil, "float32, which is no 16- or 8-bit float"),
			expectWide(ctx, c, reduce.Max, 3, reduce.NewFloat16(float32(c.Rank())), 1))
	})
}

func TestAWideReductionOnAGPUIsOneKernelWithoutCopies(t *testing.T) {
	amongNeighbours(t, 2, func(r streamRank) {
		src, err := accel.Alloc[reduce.BFloat16](r.d, 2000)
		dst, dstErr := accel.Alloc[float32](r.d, 2000)
		r.check(err, dstErr, accel.Fill(src, reduce.NewBFloat16([]float32{256, 1}[r.c.Rank()])))
		check := func(result accel.Buffer[float32], call func() error) {
			r.check(accel.Fill(dst, 0))
			if kernels, copied := r.work(func() { r.check(call()) }); kernels != 1 || copied != 0 {
				r.check(fmt.Errorf("%d results took %d kernels and copied %d bytes", result.Len(), kernels, copied))
			}
			got := make([]float32, result.Len())
			r.check(accel.Copy(accel.Host(got), result), allEqual(got, 257))
		}
		check(dst, func() error { return collective.AllreduceWide(r.ctx, r.c, dst, src, reduce.Sum) })
		check(dst.Slice(0, 1000), func() error { return collective.ReduceScatterWide(r.ctx, r.c, dst.Slice(0, 1000), src, reduce.Sum) })
	})
}

// A program that adds up each rank's share in the same order gets the same bits on any number of ranks.
func TestSharesThatArePowersOfTwoGiveEqualBits(t *testing.T) {
	const terms = 12
	term := func(i int) []float32 { return []float32{float32(math.Pow(-7.3, float64(i%5))) + 1/float32(i+1)} }
	sum := func(first, count int) (dst []float32, err error) {
		var srcs [][]float32
		for i := range count {
			srcs = append(srcs, term(first+i))
		}
		dst = make([]float32, 1)
		return dst, reduce.Apply(reduce.Sum, dst, srcs...)
	}
	want, err := sum(0, terms)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range []int{1, 2, 4, 8} { // with 8, the last rank has fewer
		ranktest.Run(t, (terms+each-1)/each, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			own, err := sum(c.Rank()*each, min(each, terms-c.Rank()*each))
			return errors.Join(err, expect(ctx, c, reduce.Sum, 1, own[0], want[0]))
		})
	}
}

func TestArraysAreReducedElementByElement(t *testing.T) {
	type vector [3]float64
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) error {
		mine, sum := vector{1, float64(c.Rank()), -2}, vector{3, 3, -6}
		counts, src := []int{2, 0, 5}, accel.Host(slices.Repeat([]vector{mine}, 7))
		block, prefix := make([]vector, counts[c.Rank()]), make([]vector, 7)
		return errors.Join(expect(ctx, c, reduce.Sum, 1, mine, sum), expect(ctx, c, reduce.Max, 9000, mine, vector{1, 2, -2}),
			expect(ctx, c, reduce.Sum, 5, [2]brain{0x3f80, 0}, [2]brain{0x4040, 0}),
			collective.ReduceScatterv(ctx, c, accel.Host(block), src, counts, reduce.Sum), allEqual(block, sum),
			collective.Scan(ctx, c, accel.Host(prefix), src, reduce.Avg), allEqual(prefix, vector{1, float64(c.Rank()) / 2, -2}),
			ranktest.Says(collective.ReduceScatter(ctx, c, accel.Host(prefix[:2]), src, reduce.Sum), nil, "src has 7 elements, which is no multiple of the 3 ranks"))
	})
}

func TestArraysAndOtherPackagesFloatsAreReducedOnTheDevice(t *testing.T) {
	amongNeighbours(t, 2, func(r streamRank) {
		x, err := accel.Alloc[[3]brain](r.d, 101)
		r.check(err, accel.Fill(x, [3]brain{0x3f80, 0, 0xc000}))
		if kernels, copied := r.work(func() { r.check(collective.Allreduce(r.ctx, r.c, x, x, reduce.Sum)) }); kernels != 1 || copied != 0 {
			r.check(fmt.Errorf("it took %d kernels and copied %d bytes", kernels, copied))
		}
		got := make([][3]brain, x.Len())
		r.check(accel.Reduce(reduce.Sum, x, x, x), accel.Copy(accel.Host(got), x), allEqual(got, [3]brain{0x4080, 0, 0xc100}))
	})
}
