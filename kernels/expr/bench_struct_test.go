package expr_test

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// partwise returns the operator that applies f to each part of an array.
func partwise[T, F any](name string, f func(x, y expr.Value[F]) expr.Value[F]) reduce.Op {
	return expr.MustDefine(name, func(x, y expr.Value[T]) expr.Value[T] {
		var parts []expr.Part
		for i := range reflect.TypeFor[T]().Len() {
			parts = append(parts, f(expr.Index[F](x, i), expr.Index[F](y, i)))
		}
		return expr.Make[T](parts...)
	})
}

// BenchmarkHostArrays has little arithmetic, so that the transposes count for most.
func BenchmarkHostArrays(b *testing.B) {
	type point = [3]float32
	race(b, partwise[point]("3 sums", expr.Value[float32].Add), func() point { return point{rand.Float32(), 1, 2} }, func(dst, x, y []point) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			dst[i][0], dst[i][1], dst[i][2] = x[i][0]+y[i][0], x[i][1]+y[i][1], x[i][2]+y[i][2]
		}
	})
	type pixel = [4]uint8
	race(b, partwise[pixel]("4 maxima", expr.Value[uint8].Max), func() pixel { return pixel{uint8(rand.Uint32()), 1, 2, 3} }, func(dst, x, y []pixel) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			p, q := &x[i], &y[i]
			dst[i][0], dst[i][1], dst[i][2], dst[i][3] = max(p[0], q[0]), max(p[1], q[1]), max(p[2], q[2]), max(p[3], q[3])
		}
	})
	type row = [32]float64
	race(b, partwise[row]("32 sums", expr.Value[float64].Add), func() row { return row{rand.Float64(), 31: 1} }, func(dst, x, y []row) {
		for i := range dst {
			d, p, q := &dst[i], &x[i], &y[i]
			for j := range d {
				d[j] = p[j] + q[j]
			}
		}
	})
}

func BenchmarkHostStructs(b *testing.B) {
	type span struct{ Lo, Hi float32 }
	hull := expr.MustDefine("hull", func(x, y expr.Value[span]) expr.Value[span] {
		field := expr.Field[float32, span]
		return expr.Make[span](field(x, "Lo").Min(field(y, "Lo")), field(x, "Hi").Max(field(y, "Hi")))
	})
	race(b, hull, func() span { return span{rand.Float32(), rand.Float32()} }, func(dst, x, y []span) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			dst[i] = span{min(x[i].Lo, y[i].Lo), max(x[i].Hi, y[i].Hi)}
		}
	})

	type tally struct {
		Sum   float64
		Count int32
	}
	add := expr.MustDefine("sum and count", func(x, y expr.Value[tally]) expr.Value[tally] {
		sum, count := expr.Field[float64, tally], expr.Field[int32, tally]
		return expr.Make[tally](sum(x, "Sum").Add(sum(y, "Sum")), count(x, "Count").Add(count(y, "Count")))
	})
	race(b, add, func() tally { return tally{rand.Float64(), rand.Int32()} }, func(dst, x, y []tally) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			dst[i] = tally{x[i].Sum + y[i].Sum, x[i].Count + y[i].Count}
		}
	})

	type moments struct {
		Count    int64
		Mean, M2 float64
	}
	merge := expr.MustDefine("merge moments", func(x, y expr.Value[moments]) expr.Value[moments] {
		field := expr.Field[float64, moments]
		nx, ny := expr.Field[int64](x, "Count"), expr.Field[int64](y, "Count")
		distance := field(y, "Mean").Sub(field(x, "Mean"))
		shift := distance.Mul(expr.Convert[float64](ny).Div(expr.Convert[float64](nx.Add(ny).Max(expr.Const[int64](1)))))
		between := expr.Convert[float64](nx).Mul(shift).Mul(distance)
		return expr.Make[moments](nx.Add(ny), field(x, "Mean").Add(shift), field(x, "M2").Add(field(y, "M2")).Add(between))
	})
	race(b, merge, func() moments { return moments{rand.Int64N(100), rand.Float64(), rand.Float64()} }, func(dst, x, y []moments) {
		x, y = x[:len(dst)], y[:len(dst)]
		for i := range dst {
			count, distance := x[i].Count+y[i].Count, y[i].Mean-x[i].Mean
			shift := float64(distance * (float64(y[i].Count) / float64(max(count, 1))))
			dst[i] = moments{count, x[i].Mean + shift, x[i].M2 + y[i].M2 + float64(float64(x[i].Count)*shift*distance)}
		}
	})
}
