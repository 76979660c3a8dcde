package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestIntegersWrapAndCompareBySign(t *testing.T) {
	everyWay(t, 2, func(ctx context.Context, c *comm.Comm) error {
		r := c.Rank()
		return errors.Join(
			expect(ctx, c, reduce.Sum, 67, []uint8{5, 253}[r], 2),
			expect(ctx, c, reduce.Sum, 67, int16(16384), -32768),
			expect(ctx, c, reduce.Min, 67, []uint8{0, math.MaxUint8}[r], 0),
			expect(ctx, c, reduce.Max, 67, []uint16{0, math.MaxUint16}[r], math.MaxUint16),
			expect(ctx, c, reduce.Max, 67, []uint32{0, math.MaxUint32}[r], math.MaxUint32),
			expect(ctx, c, reduce.Min, 67, []uint64{0, math.MaxUint64}[r], 0),
		)
	})
}

func TestNaNAndZeroDoNotDependOnWhoHoldsThem(t *testing.T) {
	everyWay(t, 4, func(ctx context.Context, c *comm.Comm) error {
		for holder := range c.Size() {
			value, zero := float64(c.Rank()), 0.0
			if c.Rank() == holder {
				value, zero = math.NaN(), math.Copysign(0, -1)
			}
			least, err1 := allreduced(ctx, c, reduce.Min, 1, value)
			low, err2 := allreduced(ctx, c, reduce.Min, 1, zero)
			high, err3 := allreduced(ctx, c, reduce.Max, 1, zero)
			if err := errors.Join(err1, err2, err3); err != nil {
				return err
			}
			if !math.IsNaN(least[0]) || !math.Signbit(low[0]) || math.Signbit(high[0]) {
				return fmt.Errorf("held by rank %d: got %v, %v and %v, want NaN, -0 and 0", holder, least, low, high)
			}
		}
		return nil
	})
}

func TestTiesGoToTheLowerIndex(t *testing.T) {
	type loc = reduce.Loc[int32]
	values := []loc{{Value: 5, Index: 9}, {Value: 2, Index: 7}, {Value: 2, Index: 3}, {Value: 5, Index: 1}}
	everyWay(t, 4, func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(
			expect(ctx, c, reduce.MinLoc, 9, values[c.Rank()], values[2]),
			expect(ctx, c, reduce.MaxLoc, 9, values[c.Rank()], values[3]),
		)
	})
}

func TestReduceInPlaceAtEachRoot(t *testing.T) {
	everyWay(t, 4, func(ctx context.Context, c *comm.Comm) error {
		for i := range 2 * c.Size() {
			n, root, mine := []int{2, 20_000}[i%2], i/2, int32(c.Rank()+1)
			x := slices.Repeat([]int32{mine}, n)
			if c.Rank() == root {
				mine = 10
			}
			if err := collective.Reduce(ctx, c, accel.Host(x), accel.Host(x), reduce.Sum, root); err != nil {
				return err
			}
			if err := allEqual(x, mine); err != nil {
				return fmt.Errorf("root %d: %w", root, err)
			}
		}
		return nil
	})
}

func TestFewerElementsThanRanks(t *testing.T) {
	everyWay(t, 5, func(ctx context.Context, c *comm.Comm) error {
		for n := range 7 {
			if err := expect(ctx, c, reduce.Sum, n, c.Rank()+1, 15); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestAvgCountsEveryRank(t *testing.T) {
	for ranks, want := range map[int]float32{1: 1, 3: 2, 5: 3, 6: 3.5, 7: 4, 15: 8} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			everyWay(t, ranks, func(ctx context.Context, c *comm.Comm) error {
				mine := float32(c.Rank() + 1)
				return errors.Join(
					expect(ctx, c, reduce.Avg, 40, mine, want),
					expect(ctx, c, reduce.Avg, 40, reduce.NewBFloat16(mine), reduce.NewBFloat16(want)),
					expect(ctx, c, reduce.Or, 40, int8(7), 1),
				)
			})
		})
	}
}

func TestBitsDoNotChangeWithSizeOrTiming(t *testing.T) {
	everyWay(t, 4, func(ctx context.Context, c *comm.Comm) error {
		for _, n := range []int{1, 100_003, 1, 100_003} {
			time.Sleep(rand.N(3 * time.Millisecond))
			if err := expect(ctx, c, reduce.Sum, n, []float32{1e8, 1, -1e8, 1}[c.Rank()], 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// expression spells out the order in which ranks were combined.
type expression struct {
	size int32
	text [60]byte
}

func spell(text string) (e expression) {
	e.size = int32(copy(e.text[:], text))
	return e
}

func (e expression) String() string { return string(e.text[:e.size]) }

func TestUserOperatorSeesTheDocumentedOrder(t *testing.T) {
	bracket := reduce.Func("bracket", func(dst, x, y []expression) {
		for i := range dst {
			dst[i] = spell("(" + x[i].String() + y[i].String() + ")")
		}
	})
	for ranks, want := range map[int]string{
		2: "(ab)", 3: "((ab)c)", 6: "(((ab)(cd))(ef))", 7: "(((ab)(cd))((ef)g))", 11: "((((ab)(cd))((ef)(gh)))((ij)k))",
	} {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			everyWay(t, ranks, func(ctx context.Context, c *comm.Comm) error {
				return expect(ctx, c, bracket, 30, spell(string(rune('a'+c.Rank()))), spell(want))
			})
		})
	}
}

func TestElementsLargerThanASlot(t *testing.T) {
	type sheet [300 << 10]byte
	add := reduce.Func("add", func(dst, x, y []sheet) {
		for i := range dst {
			dst[i][0], dst[i][len(sheet{})-1] = x[i][0]+y[i][0], x[i][len(sheet{})-1]+y[i][len(sheet{})-1]
		}
	})
	everyWay(t, 3, func(ctx context.Context, c *comm.Comm) error {
		x := make([]sheet, 2)
		x[0][0], x[1][len(sheet{})-1] = 1, 2
		if err := collective.Allreduce(ctx, c, accel.Host(x), accel.Host(x), add); err != nil {
			return err
		}
		return allEqual([]byte{2 * x[0][0], x[1][len(sheet{})-1]}, 6)
	})
}

func TestCountsPast32Bits(t *testing.T) {
	if os.Getenv("GOMPI_TEST_HUGE") != "1" {
		t.Skip("needs 5 GiB of memory: set GOMPI_TEST_HUGE=1")
	}
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) error {
			x := slices.Repeat([]uint8{uint8(c.Rank() + 1)}, 1<<31+5)
			if err := collective.Allreduce(ctx, c, accel.Host(x), accel.Host(x), reduce.Sum); err != nil {
				return err
			}
			return allEqual(x, 3)
		})
	})
}
