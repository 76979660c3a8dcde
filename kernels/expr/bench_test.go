package expr_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/reduce"
)

// race times a defined operator and the same loop written by hand, once they agree.
func race[T comparable](b *testing.B, defined reduce.Op, random func() T, byHand func(dst, x, y []T)) {
	for _, size := range []int{64, 16 << 10, 16 << 20} {
		n := size / int(unsafe.Sizeof(random()))
		dst, want, x, y := make([]T, n), make([]T, n), make([]T, n), make([]T, n)
		for i := range x {
			x[i], y[i] = random(), random()
		}
		byHand(want, x, y)
		for i, op := range []reduce.Op{defined, reduce.Func("by hand", byHand)} {
			b.Run(fmt.Sprintf("%v/%d/%s", defined, size, []string{"expr", "Func"}[i]), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					if err := reduce.Apply(op, dst, x, y); err != nil {
						b.Fatal(err)
					}
				}
				for i := range dst {
					if dst[i] != want[i] {
						b.Fatalf("element %d is %v, want %v", i, dst[i], want[i])
					}
				}
			})
		}
	}
}

func BenchmarkHost(b *testing.B) {
	race(b, exprtest.AbsMax, func() float32 { return float32(rand.NormFloat64()) }, func(dst, x, y []float32) {
		abs := func(f float32) float32 { return math.Float32frombits(math.Float32bits(f) &^ (1 << 31)) }
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			dst[i] = max(abs(x[i]), abs(y[i]))
		}
	})
	race(b, exprtest.SaturatingAdd, func() int16 { return int16(rand.Uint32()) }, func(dst, x, y []int16) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			dst[i] = int16(min(max(int32(x[i])+int32(y[i]), math.MinInt16), math.MaxInt16))
		}
	})
	type wide = exprtest.DoubleDouble
	race(b, exprtest.DoubleDoubleSum, func() wide { return wide{Hi: rand.NormFloat64()} }, func(dst, x, y []wide) {
		for i := range dst {
			sum := x[i].Hi + y[i].Hi
			fromY := sum - x[i].Hi
			lo := (x[i].Hi - (sum - fromY)) + (y[i].Hi - fromY) + (x[i].Lo + y[i].Lo)
			hi := sum + lo
			dst[i] = wide{Hi: hi, Lo: lo - (hi - sum)}
		}
	})
	type matrix = exprtest.Matrix
	race(b, exprtest.MatrixProduct, func() matrix { return matrix{rand.Float32(), rand.Float32(), rand.Float32(), rand.Float32()} }, func(dst, x, y []matrix) {
		dot := func(a, b, c, d float32) float32 { return float32(a*b) + float32(c*d) }
		for i := range dst {
			p, q := &x[i], &y[i]
			dst[i][0], dst[i][1], dst[i][2], dst[i][3] = dot(p[0], q[0], p[1], q[2]), dot(p[0], q[1], p[1], q[3]), dot(p[2], q[0], p[3], q[2]), dot(p[2], q[1], p[3], q[3])
		}
	})
}
