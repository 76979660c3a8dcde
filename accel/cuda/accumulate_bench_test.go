package cuda

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/test/acceltest"
	"github.com/gompirun/gompi/reduce"
)

// medianTime returns the median time of a benchmark's calls, after one that it does not count.
func medianTime(b *testing.B, call func() error) time.Duration {
	var times []time.Duration
	for first := true; first || b.Loop(); first = false {
		start := time.Now()
		if err := call(); err != nil {
			b.Fatal(err)
		}
		times = append(times, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	return slices.Sorted(slices.Values(times[1:]))[(len(times)-1)/2]
}

func setPolicy(b *testing.B, mode string) {
	offload.SetProcessPolicy(offload.NewPolicy(mode, slog.New(slog.DiscardHandler)))
	b.Cleanup(func() { offload.SetProcessPolicy(nil) })
}

// repeatInto fills a buffer with copies of some bytes.
func repeatInto(r fixture, dst accel.Buffer[byte], period []byte) {
	r.must(accel.Copy(dst.Slice(0, len(period)), accel.Host(period)))
	for done := len(period); done < dst.Len(); done *= 2 {
		n := min(done, dst.Len()-done)
		r.must(accel.Copy(dst.Slice(done, done+n), dst.Slice(0, n)))
	}
}

func accumulateBytes[T float32 | float64](a *reduce.Accumulator, operands ...accel.Buffer[byte]) error {
	x, err := accel.View[T](operands[0])
	if err != nil || len(operands) == 1 {
		return cmp.Or(err, accel.Accumulate(a, x))
	}
	y, err := accel.View[T](operands[1])
	return cmp.Or(err, accel.AccumulateProducts(a, x, y))
}

// BenchmarkAccumulate times whole calls on operands of 1 GiB in device memory. It reports the rate at which
// each hard input is read, and ordinary data where y is not aligned as x is.
func BenchmarkAccumulate(b *testing.B) {
	const size, period = 1 << 30, 1 << 16
	d, _, r := openEngine(b)
	setPolicy(b, settings.Device)
	memory, err := accel.Alloc[byte](d, 2*size+8)
	r.must(err)
	random := rand.New(rand.NewPCG(1, 2))
	for terms := range exact.Kinds {
		run := func(name string, in exacttest.Input, shift int) {
			b.Run(fmt.Sprint(terms, "/", name), func(b *testing.B) {
				operands := []accel.Buffer[byte]{memory.Slice(0, size), memory.Slice(size+shift, 2*size+shift)}[:terms.Operands()]
				x, y := in.Bytes()
				for i, operand := range operands {
					repeatInto(r.in(b), operand, [][]byte{x, y}[i])
				}
				accumulate := accumulateBytes[float64]
				if terms.Width() == 4 {
					accumulate = accumulateBytes[float32]
				}
				took := medianTime(b, func() error { return accumulate(new(reduce.Accumulator), operands...) })
				b.ReportMetric(float64(len(operands)*size)/float64(took), "GB/s")
			})
		}
		for _, in := range exacttest.Hard(random, terms, period) {
			run(in.Name, in, 0)
		}
		if terms.Operands() == 2 {
			run("misaligned", exacttest.Ordinary(random, terms, period), terms.Width())
		}
	}
}

// BenchmarkAccumulateSides times a sum of float64s on each side, and on the one that the model chooses.
func BenchmarkAccumulateSides(b *testing.B) {
	const largest = 64 << 20
	acceltest.IsolateCache(b)
	d, _, r := openEngine(b)
	onDevice, err := accel.Alloc[byte](d, largest)
	r.must(err)
	pinned, err := accel.AllocPinned[byte](d, largest)
	r.must(err)
	period, _ := exacttest.Ordinary(rand.New(rand.NewPCG(1, 2)), exact.Float64s, 1024).Bytes()
	for _, x := range []accel.Buffer[byte]{onDevice, pinned, accel.Host(words(largest))} {
		repeatInto(r, x, period)
		for size := 1 << 10; size <= largest; size *= 4 {
			for _, mode := range []string{settings.Host, settings.Device, settings.Auto} {
				b.Run(fmt.Sprintf("%v/%dKiB/%s", x.Kind(), size>>10, mode), func(b *testing.B) {
					setPolicy(b, mode)
					var sum reduce.Accumulator
					before := d.Stats().Kernels
					took := medianTime(b, func() error { return accumulateBytes[float64](&sum, x.Slice(0, size)) })
					b.ReportMetric(float64(d.Stats().Kernels-before)/float64(b.N+1), "kernels")
					b.ReportMetric(float64(took)/1e3, "µs")
				})
			}
		}
	}
}
