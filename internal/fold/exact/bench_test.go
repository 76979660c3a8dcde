package exact_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
)

//go:noinline
func plainLoop[T float32 | float64](x, y []byte) float64 {
	n := len(x) / int(unsafe.Sizeof(T(0)))
	var sum T
	if len(y) == 0 {
		for _, v := range unsafe.Slice((*T)(pointer(x)), n) {
			sum += v
		}
		return float64(sum)
	}
	other := unsafe.Slice((*T)(pointer(y)), n)
	for i, v := range unsafe.Slice((*T)(pointer(x)), n) {
		sum += v * other[i]
	}
	return float64(sum)
}

// BenchmarkAgainstALoop takes turns between an exact sum and a plain Go loop on the same operands. It reports
// the median time of each for one term, and the median of their ratios.
func BenchmarkAgainstALoop(b *testing.B) {
	const cached, uncached = 128 << 10, 512 << 20 // bytes of each operand
	r := rand.New(rand.NewPCG(1, 2))
	for terms := range exact.Kinds {
		n := cached / terms.Width()
		run := func(name string, in exacttest.Input, size int) {
			b.Run(fmt.Sprintf("%v/%s", terms, name), func(b *testing.B) {
				x, y := in.Bytes()
				x, y = bytes.Repeat(x, size/cached), bytes.Repeat(y, size/cached)
				for _, level := range fold.Levels() {
					b.Run(level.String(), func(b *testing.B) { compare(b, level, terms, x, y) })
				}
			})
		}
		run("cache", exacttest.Ordinary(r, terms, n), cached)
		run("memory", exacttest.Ordinary(r, terms, n), uncached)
		for _, span := range []int{100, 300, 700, 1800} {
			run(fmt.Sprint("hard_span_", span), exacttest.Wide(r, terms, n, span/terms.Operands()), cached)
		}
		for _, in := range exacttest.Hard(r, terms, n) {
			run("hard_"+in.Name, in, cached)
		}
	}
}

func compare(b *testing.B, level fold.Level, terms exact.Terms, x, y []byte) {
	n, loop := len(x)/terms.Width(), plainLoop[float64]
	if terms.Width() == 4 {
		loop = plainLoop[float32]
	}
	var exacts, loops, ratios []float64
	for b.Loop() {
		start := time.Now()
		var s exact.Sum
		s.Add(level, terms, pointer(x), pointer(y), n)
		s.Float64()
		middle := time.Now()
		loop(x, y)
		e, l := float64(middle.Sub(start))/float64(n), float64(time.Since(middle))/float64(n)
		exacts, loops, ratios = append(exacts, e), append(loops, l), append(ratios, e/l)
	}
	median := func(xs []float64) float64 { return slices.Sorted(slices.Values(xs))[len(xs)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(exacts), "exact-ns/term")
	b.ReportMetric(median(loops), "loop-ns/term")
	b.ReportMetric(median(ratios), "ratio")
}

func BenchmarkShort(b *testing.B) {
	x := exacttest.Ordinary(rand.New(rand.NewPCG(1, 2)), exact.Float64s, 256).X
	var s exact.Sum
	for _, n := range []int{1, 16, 47, 48, 256} {
		b.Run(fmt.Sprint("add", n), func(b *testing.B) {
			for b.Loop() {
				s.Add(fold.Active(), exact.Float64s, unsafe.Pointer(&x[0]), nil, n)
			}
		})
	}
	b.Run("round", func(b *testing.B) {
		for b.Loop() {
			s.Float64()
		}
	})
}
