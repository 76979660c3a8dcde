package cuda

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/kernels/expr"
)

// bandwidth times folds that are queued back to back, counting bytes read and bytes written.
func (r fixture) bandwidth(b *testing.B, k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) {
	r = r.in(b)
	dstSize, srcSize := k.Widths(pass)
	sample := words(64 << 10)
	for i, src := range srcs {
		foldtest.Fill(sample, k, pass.FromPartial, uint64(i))
		r.must(r.stream.Upload(src, sample))
		for done := len(sample); done < count*srcSize; done *= 2 {
			r.must(r.stream.Copy(src+driver.Addr(done), src, min(done, count*srcSize-done)))
		}
	}
	r.must(r.stream.Fold(k, pass, dsts, srcs, count))
	r.wait()
	b.ResetTimer()
	for range b.N {
		r.must(r.stream.Fold(k, pass, dsts, srcs, count))
	}
	r.wait()
	b.ReportMetric(float64(b.N*count*(len(srcs)*srcSize+len(dsts)*dstSize))/float64(b.Elapsed()), "GB/s")
}

// BenchmarkMatrix folds two sources of 1 GiB with every built-in.
func BenchmarkMatrix(b *testing.B) {
	const size = 1 << 30
	r := newFixture(b)
	x := r.operands(3, size)
	for _, k := range fold.Builtins() {
		b.Run(fmt.Sprint(k.Type.Kind, "/", k.Code), func(b *testing.B) {
			r.bandwidth(b, k, fold.Pass{Ranks: 2}, x[:1], x[1:], size/k.Type.Size)
		})
	}
}

// BenchmarkWide sums 2^27 elements from several ranks to as many, as a collective on one GPU does: in float32, and from
// each narrow float to float32.
func BenchmarkWide(b *testing.B) {
	const count = 1 << 27
	r := newFixture(b)
	dsts, srcs := r.operands(8, 4*count), r.operands(8, 4*count)
	for _, k := range append([]*fold.Kernel{kernel(b, fold.Float32, fold.Sum)}, fold.Derived()...) {
		if k.Type.Kind == fold.Float32 && !k.Scaled || k.IsWide() && (k.Code == fold.Sum || k.Scaled) {
			for _, shape := range [][2]int{{2, 1}, {2, 2}, {4, 1}, {4, 4}, {8, 1}, {8, 8}} {
				b.Run(fmt.Sprintf("%v/%.6s/%dto%d", k.Type.Kind, k.Name, shape[0], shape[1]), func(b *testing.B) {
					r.bandwidth(b, k, fold.Pass{Ranks: shape[0]}, dsts[:shape[1]], srcs[:shape[0]], count)
				})
			}
		}
	}
}

// BenchmarkDefined folds sources of 1 GiB with defined operators, and with Max to compare.
func BenchmarkDefined(b *testing.B) {
	const size = 1 << 30
	r := newFixture(b)
	x := r.operands(9, size)
	for _, sources := range []int{2, 8} {
		for _, k := range append(exprtest.Samples(), exprtest.Random(1), kernel(b, fold.Float32, fold.Max)) {
			b.Run(fmt.Sprintf("%s/%dto1", k.Name, sources), func(b *testing.B) {
				r.bandwidth(b, k, fold.Pass{}, x[:1], x[1:1+sources], size/k.Type.Size)
			})
		}
	}
}

// BenchmarkCompile times the first fold with an operator that the driver has never seen.
func BenchmarkCompile(b *testing.B) {
	r := newFixture(b)
	x := r.operands(2, 4)
	for b.Loop() {
		k := exprtest.Kernel[float32](expr.MustDefine("scaled", func(x, y expr.Value[float32]) expr.Value[float32] {
			return x.Abs().Max(y.Mul(expr.Const(rand.Float32())))
		}))
		r.must(r.stream.Fold(k, fold.Pass{}, x[:1], x, 1))
		r.wait()
	}
}

// BenchmarkShapes sums operands of 64 MiB: as ranks that share a GPU do, misaligned, and
// through partial results.
func BenchmarkShapes(b *testing.B) {
	const size = 64 << 20
	r := newFixture(b)
	dsts, srcs := r.operands(2*maxOperands, size), r.operands(2*maxOperands, size)
	for _, kind := range []fold.Kind{fold.Float32, fold.BFloat16, fold.Int8, fold.Float8E4M3} {
		k := kernel(b, kind, fold.Sum)
		count := size / k.Type.Size
		for n := 2; n <= len(srcs); n *= 2 {
			b.Run(fmt.Sprintf("%v/%dto%d", kind, n, n), func(b *testing.B) {
				r.bandwidth(b, k, fold.Pass{}, dsts[:n], srcs[:n], count)
			})
		}
		b.Run(fmt.Sprint(kind, "/misaligned"), func(b *testing.B) {
			r.bandwidth(b, k, fold.Pass{}, []driver.Addr{dsts[0] + driver.Addr(k.Type.Size)}, srcs[:2], count-1)
		})
		if k.PartialSize != k.Type.Size {
			b.Run(fmt.Sprint(kind, "/topartial"), func(b *testing.B) {
				r.bandwidth(b, k, fold.Pass{ToPartial: true}, dsts[:1], srcs[:2], size/k.PartialSize)
			})
			b.Run(fmt.Sprint(kind, "/frompartial"), func(b *testing.B) {
				r.bandwidth(b, k, fold.Pass{FromPartial: true}, dsts[:1], srcs[:2], size/k.PartialSize)
			})
		}
	}
}

// BenchmarkDivision averages two sources of 1 GiB over a number of ranks that is no power of
// two. Quotients below 2^-100 take a slow path, and the sample is rich in them.
func BenchmarkDivision(b *testing.B) {
	const size = 1 << 30
	r := newFixture(b)
	x := r.operands(3, size)
	for _, k := range fold.Builtins() {
		if k.Code == fold.Avg {
			b.Run(k.Type.Kind.String(), func(b *testing.B) {
				r.bandwidth(b, k, fold.Pass{Ranks: 3}, x[:1], x[1:], size/k.Type.Size)
			})
		}
	}
}

// BenchmarkLaunch folds 8 bytes and polls until that is done.
func BenchmarkLaunch(b *testing.B) {
	r := newFixture(b)
	x, k := r.operands(2, 8), kernel(b, fold.Float32, fold.Sum)
	r.must(r.stream.Fold(k, fold.Pass{}, x, x, 2))
	b.ReportAllocs()
	for b.Loop() {
		r.must(r.stream.Fold(k, fold.Pass{}, x, x, 2))
		r.wait()
	}
}

// BenchmarkFirstUse times the calls that load kernels: a device's first Fold and first Await.
func BenchmarkFirstUse(b *testing.B) {
	r := newFixture(b) // keeps the context alive
	x, word, k := r.operands(2, 8), r.alloc(driver.PinnedMemory, 4).Addr, kernel(b, fold.BFloat16, fold.Sum)
	r.must(r.stream.Signal(word, 0))
	first := func(name string, use func() error) {
		b.Run(name, func(b *testing.B) {
			r, d := r.in(b), r.device.(*device)
			for b.Loop() {
				r.must(use())
				r.wait()
				b.StopTimer()
				c := begin(d.context)
				d.kernels.unload(c)
				r.must(c.end())
				d.kernels = loader{}
				b.StartTimer()
			}
		})
	}
	first("Fold", func() error { return r.stream.Fold(k, fold.Pass{}, x, x, 2) })
	first("Await", func() error { return r.stream.Await(word, 0) })
}
