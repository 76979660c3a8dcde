package acceltest

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/sys/race"
	"github.com/gompirun/gompi/internal/test/seed"
	"github.com/gompirun/gompi/reduce"
)

func testAccumulate(r *fixture) {
	r.run("Float32", testAccumulatePlaces[float32])
	r.run("Float64", testAccumulatePlaces[float64])
	r.run("OtherMemory", testAccumulateOtherMemory)
	r.run("Counters", testAccumulateCounters)
	r.run("BoundedStaging", testAccumulateStaging)
	r.run("WhileBlocked", testAccumulateWhileBlocked)
	r.run("Log", testAccumulateLog)
	r.run("BadArguments", testAccumulateBadArguments)
}

// expectSum checks the sum of one buffer, or of the products of two.
func expectSum[T float32 | float64](r *fixture, what string, want exacttest.Result, operands ...accel.Buffer[T]) {
	r.Helper()
	var a reduce.Accumulator
	if len(operands) == 1 {
		r.must(accel.Accumulate(&a, operands[0]))
	} else {
		r.must(accel.AccumulateProducts(&a, operands[0], operands[1]))
	}
	if err := want.Check(opaque.Unwrap(&a)); err != nil {
		r.Errorf("%s: %v", what, err)
	}
}

// testAccumulatePlaces tries every pair of places on each side, with operands that take more pieces than
// there are slabs.
func testAccumulatePlaces[T float32 | float64](r *fixture) {
	const period = 1009
	width, random := int(unsafe.Sizeof(T(0))), rand.New(rand.NewPCG(seed.Fresh(r), 0))
	repeats := pipelinedSize / width / period
	in := exacttest.Wide(random, exact.TermsOf(width, 2), period, 60)
	plain, squares := in, in
	plain.Y, squares.Y = nil, in.X
	want := func(in exacttest.Input) exacttest.Result { return in.Sum().Times(int64(repeats)) }
	wantPlain, wantSquares, wantProducts := want(plain), want(squares), want(in)
	xs, ys := map[place]accel.Buffer[T]{}, map[place]accel.Buffer[T]{}
	for _, p := range r.places() {
		xs[p] = allocWith(r, p, slices.Repeat(exacttest.Elements[T](in.X), repeats))
		// y begins one element into its allocation, and so is not aligned as x is.
		ys[p] = alloc[T](r, p, 1+period*repeats).Slice(1, 1+period*repeats)
		write(r, ys[p], slices.Repeat(exacttest.Elements[T](in.Y), repeats))
	}
	for _, mode := range policies {
		r.setPolicy(mode)
		for p, x := range xs {
			expectSum(r, fmt.Sprintf("%s: the sum of %v", mode, p), wantPlain, x)
			expectSum(r, fmt.Sprintf("%s: the squares of %v", mode, p), wantSquares, x, x)
			expectSum(r, fmt.Sprintf("%s: one period of %v", mode, p), plain.Sum(), x.Slice(period, 2*period))
			expectSum(r, fmt.Sprintf("%s: nothing of %v", mode, p), exacttest.Input{}.Sum(), x.Slice(3, 3))
			for q, y := range ys {
				if !r.small || p == q || p == device {
					expectSum(r, fmt.Sprintf("%s: %v times %v", mode, p, q), wantProducts, x, y)
				}
			}
		}
	}
}

func testAccumulateOtherMemory(r *fixture) {
	const n = 700
	inputs := exacttest.Hard(rand.New(rand.NewPCG(seed.Fresh(r), 0)), exact.Float64Products, n)
	pooled, err := accel.AllocAsync[float64](r.stream, n)
	r.must(err)
	r.atEnd(pooled.Free)
	r.sync()
	wrapped, err := accel.Wrap[float64](r.device, alloc[float64](r, device, n).Addr(), n)
	r.must(err)
	r.atEnd(wrapped.Free)
	for _, in := range inputs {
		write(r, pooled, in.X)
		write(r, wrapped, in.Y)
		want, shifted := in.Sum(), exacttest.Input{X: in.X[1:], Y: in.X[:n-1]}.Sum()
		for _, mode := range []string{settings.Host, settings.Device} {
			r.setPolicy(mode)
			expectSum(r, fmt.Sprintf("%s: %v", mode, in), want, pooled, wrapped)
			expectSum(r, fmt.Sprintf("%s: %v, overlapping", mode, in), shifted, pooled.Slice(1, n), pooled.Slice(0, n-1))
		}
	}
}

func testAccumulateCounters(r *fixture) {
	const size, result = pipelinedSize, int64(driver.SumSize)
	xs, ys := map[place]accel.Buffer[float64]{}, map[place]accel.Buffer[float64]{}
	for _, p := range []place{host, pinned, device} {
		xs[p], ys[p] = allocWith(r, p, filled(size/8, 1.0)), allocWith(r, p, filled(size/8, 2.0))
	}
	var a reduce.Accumulator
	for _, c := range []struct {
		mode   string
		x, y   accel.Buffer[float64]
		want   accel.Stats // without the results of kernels
		pieces int64
	}{
		{settings.Device, xs[device], ys[device], accel.Stats{Kernels: 1}, 1},
		{settings.Device, xs[device], ys[pinned], accel.Stats{ToDevice: size, Kernels: 1}, 1},
		{settings.Device, xs[host], ys[device], accel.Stats{ToDevice: size, Staged: size, Kernels: several}, 5},
		{settings.Device, xs[host], xs[host], accel.Stats{ToDevice: size, Staged: size, Kernels: several}, 5},
		{settings.Host, xs[device], ys[device], accel.Stats{ToHost: 2 * size}, 0},
		{settings.Host, xs[device], xs[device], accel.Stats{ToHost: size}, 0},
		{settings.Host, xs[host], ys[device], accel.Stats{ToHost: size}, 0},
		{settings.Host, xs[host], ys[pinned], accel.Stats{}, 0},
		{settings.Auto, xs[host].Slice(0, 100), ys[pinned].Slice(0, 100), accel.Stats{}, 0},
	} {
		r.setPolicy(c.mode)
		c.want.ToHost += c.pieces * result
		r.expectMoved(fmt.Sprintf("%s: %v times %v", c.mode, c.x.Kind(), c.y.Kind()), r.device, c.want, func() {
			r.must(accel.AccumulateProducts(&a, c.x, c.y))
		})
	}
	if want := float64(size/8*(6*2+2*1) + 100*2); a.Float64() != want {
		r.Errorf("all the calls add up to %v, want %v", a.Float64(), want)
	}
	for _, mode := range []string{settings.Auto, settings.Host} {
		r.setPolicy(mode)
		x, y := xs[host].Slice(0, 100), ys[pinned].Slice(0, 100)
		if n := testing.AllocsPerRun(10, func() { r.must(accel.AccumulateProducts(&a, x, y)) }); n != 0 && !race.Enabled {
			r.Errorf("%s: a sum on the host allocates %v times", mode, n)
		}
	}
}

func testAccumulateStaging(r *fixture) {
	const n = 2*maxStaging/8 + 1
	onHost := accel.Host(filled(n, 3.0))
	onDevice := allocWith(r, device, onHost.Elems())
	start := r.device.Stats().StagingHeld
	for _, mode := range []string{settings.Host, settings.Device} {
		r.setPolicy(mode)
		expectSum(r, mode, exacttest.Input{X: []float64{9}}.Sum().Times(n), onHost, onDevice)
	}
	if held := r.device.Stats().StagingHeld - start; held > maxStaging {
		r.Errorf("the sums left %d more bytes for staging, want at most %d", held, maxStaging)
	}
}

// testAccumulateWhileBlocked makes sums while a stream of the device is held.
func testAccumulateWhileBlocked(r *fixture) {
	x := allocWith(r, device, []float32{1, 2, 3})
	r.setPolicy(settings.Device)
	defer r.block(r.stream)()
	expectSum(r, "the sum", exacttest.Input{X: []float64{6}}.Sum(), x)
	expectSum(r, "the squares", exacttest.Input{X: []float64{14}}.Sum(), x, x)
}

func testAccumulateLog(r *fixture) {
	var log bytes.Buffer
	offload.SetProcessPolicy(offload.NewPolicy(settings.Auto, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	defer offload.SetProcessPolicy(nil)
	x := allocWith(r, device, filled(1000, 0.5))
	before := r.device.Stats().Kernels
	expectSum(r, "the products", exacttest.Input{X: []float64{250}}.Sum(), x, allocWith(r, pinned, filled(1000, 0.5)))
	side := offload.Side(r.device.Stats().Kernels - before)
	for _, part := range []string{"operator=" + side.String(), "op=ExactDot", "type=float64", "bytes=8000", `sources="1 pinned, 1 device"`} {
		if !strings.Contains(log.String(), part) || strings.Contains(log.String(), "Inf") {
			r.Errorf("the log does not have %q and both estimates:\n%s", part, &log)
		}
	}
}

func testAccumulateBadArguments(r *fixture) {
	x, freed := allocWith(r, device, []float64{1, 2, 3}), alloc[float64](r, device, 3)
	r.must(freed.Free())
	var a reduce.Accumulator
	a.Add(7)
	r.expectError("no accumulator", accel.Accumulate(nil, x), "accumulate: the accumulator is nil")
	r.expectError("two lengths", accel.AccumulateProducts(&a, x, x.Slice(0, 2)), "accumulate products: x has 3 elements and y has 2")
	r.expectIs("a freed x", accel.Accumulate(&a, freed), accel.ErrFreed)
	r.expectError("a freed y", accel.AccumulateProducts(&a, x, freed), "y: buffer was freed")
	if a.Float64() != 7 {
		r.Errorf("after the errors the sum is %v, want 7", a.Float64())
	}
}
