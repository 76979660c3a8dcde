package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/gomlx/gomlx/pkg/core/dtypes/bfloat16"
	"github.com/x448/float16"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// A half is one of GoMLX's 16-bit floats. Both are named uint16 types, which must not be added
// or compared as integers.
type half interface {
	float16.Float16 | bfloat16.BFloat16
}

func TestFloat16(t *testing.T)  { testHalf(t, float16.Fromfloat32) }
func TestBFloat16(t *testing.T) { testHalf(t, bfloat16.FromFloat32) }

func testHalf[T half](t *testing.T, from func(float32) T) {
	for _, c := range []struct {
		name       string
		op         reduce.Op
		x, y, want T
	}{
		{"Sum", reduce.Sum, from(1), from(1), from(2)},
		{"Max of negative numbers", reduce.Max, from(-2), from(-1), from(-1)},
		{"Max of both signs", reduce.Max, from(1), from(-1), from(1)},
		{"BitOr", reduce.BitOr, 0x8003, 0x0ff1, 0x8ff3},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := make([]T, 1)
			if err := reduce.Apply(c.op, got, []T{c.x}, []T{c.y}); err != nil || got[0] != c.want {
				t.Errorf("got %v (bits %#x) and error %v, want %v (bits %#x)", got[0], uint16(got[0]), err, c.want, uint16(c.want))
			}
		})
	}
	t.Run("AllreduceWide", func(t *testing.T) {
		// Both formats hold the operands exactly, and neither holds their sum.
		operands, want := []float32{4096, 2, -1}, float32(4097)
		ranktest.Run(t, len(operands), comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			got := make([]float32, 1)
			err := collective.AllreduceWide(ctx, c, accel.Host(got), accel.Host([]T{from(operands[c.Rank()])}), reduce.Sum)
			if err == nil && got[0] != want {
				return fmt.Errorf("the sum is %v, want %v", got[0], want)
			}
			return err
		})
	})
}
