package acceltest

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// A problem is the sources of a reduction, and what reduce.Apply makes of them.
type problem[T any] struct {
	op     reduce.Op
	kernel *fold.Kernel
	srcs   [][]T
	want   []T
}

func newProblem[T any](r *fixture, op reduce.Op, sources, n int) problem[T] {
	r.Helper()
	k, err := fold.Resolve[T](*opaque.Unwrap(&op))
	r.must(err)
	p := problem[T]{op: op, kernel: k, want: make([]T, n)}
	for i := range sources {
		src := make([]T, n)
		if k.Code == fold.User {
			copy(bytesOf(src), noise(len(bytesOf(src)), byte(i)))
		} else {
			foldtest.Fill(bytesOf(src), k, false, uint64(i))
		}
		p.srcs = append(p.srcs, src)
	}
	r.must(reduce.Apply(op, p.want, p.srcs...))
	return p
}

func (p problem[T]) check(r *fixture, what string, dst accel.Buffer[T]) {
	r.Helper()
	if err := foldtest.Diff(bytesOf(read(r, dst)), bytesOf(p.want), p.kernel, false); err != nil {
		r.Fatalf("%s: %v", what, err)
	}
}

// testReducePlaces puts the destination and two sources in every combination of places.
func testReducePlaces(r *fixture) {
	places := r.places()
	for _, n := range []int{1003, pipelinedSize / 4} {
		p, zeros := newProblem[float32](r, reduce.Sum, 2, n), make([]float32, n)
		var dsts, lefts, rights []accel.Buffer[float32]
		for _, at := range places {
			dsts = append(dsts, alloc[float32](r, at, n+1).Slice(1, n+1))
			lefts, rights = append(lefts, allocWith(r, at, p.srcs[0])), append(rights, allocWith(r, at, p.srcs[1]))
		}
		for m, mode := range policies {
			r.setPolicy(mode)
			for c := range len(places) * len(places) * len(places) {
				d, a, b := c/len(places)/len(places), c/len(places)%len(places), c%len(places)
				for i, f := range forms {
					if turn := m + d + a + b + i; n > 1003 && (turn%2 == 0 || r.small && turn%5 != 0) {
						continue
					}
					what := fmt.Sprintf("%v, %s: %v = %v + %v", f, mode, places[d], places[a], places[b])
					left := lefts[a]
					if a == d && b%2 == 0 {
						left, what = dsts[d], what+" in place"
						write(r, left, p.srcs[0])
					} else {
						write(r, dsts[d], zeros)
					}
					reduceIn(r, f, reduce.Sum, dsts[d], left, rights[b])
					p.check(r, what, dsts[d])
				}
			}
		}
		for i, at := range places {
			for j, src := range []accel.Buffer[float32]{lefts[i], rights[i]} {
				expect(r, fmt.Sprint("a source in ", at, " memory"), accel.Host(bytesOf(read(r, src))), bytesOf(p.srcs[j]))
			}
		}
	}
}

// affine is x -> A*x + B. Composing such maps does not commute, and Steps shows the
// shape of the tree.
type affine struct{ A, B, Steps uint32 }

var compose = reduce.Func("compose", func(dst, x, y []affine) {
	for i := range dst {
		dst[i] = affine{x[i].A * y[i].A, x[i].B*y[i].A + y[i].B, 3*x[i].Steps + 5*y[i].Steps}
	}
})

// testReduceTypes scatters the operands of each type and operator over the places.
func testReduceTypes(r *fixture) {
	arithmetic := []reduce.Op{reduce.Sum, reduce.Prod, reduce.Min, reduce.Max, reduce.Avg}
	if r.sample {
		checkType[reduce.BFloat16](r, reduce.Sum)
		checkType[affine](r, compose)
		return
	}
	checkType[int8](r, reduce.Sum, reduce.Avg, reduce.Xor, reduce.BitAnd)
	checkType[uint64](r, reduce.Prod, reduce.Max, reduce.Or, reduce.BitXor)
	checkType[bool](r, reduce.And, reduce.Xor)
	checkType[float32](r, arithmetic...)
	checkType[float64](r, reduce.Sum, reduce.Min)
	checkType[complex128](r, reduce.Prod, reduce.Avg)
	checkType[reduce.Float16](r, reduce.Sum, reduce.Prod)
	checkType[reduce.BFloat16](r, arithmetic...)
	checkType[reduce.Float8E4M3](r, reduce.Avg)
	checkType[reduce.Float8E5M2](r, reduce.Sum)
	checkType[reduce.Loc[float32]](r, reduce.MinLoc, reduce.MaxLoc)
	checkType[affine](r, compose)
}

func checkType[T any](r *fixture, ops ...reduce.Op) {
	var zero T
	r.run(fmt.Sprintf("%T", zero), func(r *fixture) {
		const mostSources = 19
		places := r.places()
		size := 70 << 10 // with many sources, several pieces
		if r.small {
			size = 24 << 10
		}
		n := size/len(bytesOf([]T{zero})) + 1
		store := make([]accel.Buffer[T], len(places))
		for i, at := range places {
			store[i] = alloc[T](r, at, (mostSources+1)*n)
		}
		for o, op := range ops {
			for s, sources := range []int{1, 3, 6, mostSources} {
				if r.small && (o+s)%2 == 0 {
					continue
				}
				p := newProblem[T](r, op, sources, n)
				operands := make([]accel.Buffer[T], sources+1)
				for i := range operands {
					operands[i] = store[(o+s+i)%len(places)].Slice(i*n, (i+1)*n)
				}
				for i, src := range p.srcs {
					write(r, operands[i+1], src)
				}
				for m, mode := range policies {
					r.setPolicy(mode)
					write(r, operands[0], make([]T, n))
					reduceIn(r, forms[(s+m)%2], op, operands[0], operands[1:]...)
					p.check(r, fmt.Sprintf("%d sources under %s", sources, mode), operands[0])
				}
			}
		}
	})
}

func testBadArguments(r *fixture) {
	values := []float32{1, 2, 3, 4}
	x, y := allocWith(r, device, values), allocWith(r, host, values)
	pointers := accel.Host(make([]*int, 4))
	before := r.device.Stats()
	for _, c := range []struct {
		call string
		err  error
		says string
	}{
		{"a negative count", errorOf(accel.Alloc[byte](r.device, -1)), "-1 elements"},
		{"a count that overflows", errorOf(accel.AllocAsync[int64](r.stream, 1<<62)), "elements of int64"},
		{"allocating pointers", errorOf(accel.AllocPinned[*int](r.device, 1)), "pointer"},
		{"pinning strings", errorOf(accel.Pin(r.device, []string{""})), "pointer"},
		{"copying pointers", accel.Copy(pointers, pointers), "pointer"},
		{"filling with pointers", accel.Fill(pointers, nil), "pointer"},
		{"a short copy", accel.Copy(x, y.Slice(0, 3)), "dst has 4 elements and src has 3"},
		{"a long queued copy", accel.CopyAsync(r.stream, x.Slice(0, 3), y), "dst has 3 elements and src has 4"},
		{"no source", accel.Reduce(reduce.Sum, x), "no source"},
		{"a short source", accel.ReduceAsync(r.stream, reduce.Sum, x, x, y.Slice(0, 3)), "source 1 has 3"},
		{"a partial overlap", accel.Reduce(reduce.Sum, x.Slice(0, 3), x.Slice(1, 4)), "overlap"},
		{"the zero Op", accel.Reduce(reduce.Op{}, x, y), "Op"},
		{"an operator that the type lacks", accel.ReduceAsync(r.stream, reduce.BitAnd, x, y), "BitAnd"},
		{"Alloc on nil", errorOf(accel.Alloc[byte](nil, 1)), "nil"},
		{"Pin on nil", errorOf(accel.Pin(nil, values)), "nil"},
		{"Wrap on nil", errorOf(accel.Wrap[byte](nil, x.Addr(), 1)), "nil"},
		{"AllocAsync on nil", errorOf(accel.AllocAsync[byte](nil, 1)), "nil"},
		{"FreeAsync on nil", accel.FreeAsync(nil, x), "nil"},
		{"CopyAsync on nil", accel.CopyAsync(nil, x, y), "nil"},
		{"FillAsync on nil", accel.FillAsync(nil, x, 0), "nil"},
		{"ReduceAsync on nil", accel.ReduceAsync(nil, reduce.Sum, x, y), "nil"},
		{"PrefetchAsync on nil", accel.PrefetchAsync(nil, x, accel.HostMemory), "nil"},
		{"Record of nil", r.stream.Record(nil), "nil"},
		{"WaitEvent of nil", r.stream.WaitEvent(nil), "nil"},
	} {
		r.expectError(c.call, c.err, c.says)
	}
	r.sync()
	if after := r.device.Stats(); after != before {
		r.Errorf("refused calls changed the counters from %+v to %+v", before, after)
	}
	expect(r, "an operand of refused calls", x, values)
}
