package minifloat

import (
	"math"
	"sort"
	"testing"
)

// A format describes an encoding from first principles, beside the code under test.
type format struct {
	name               string
	exponent, fraction int
	overflow           int // the first magnitude that is not finite
	hasInfinity        bool
	widen              func(int) float32
	narrow             func(float32) int
}

var formats = []format{
	{"Float16", 5, 10, 0x7c00, true,
		func(b int) float32 { return Float16(b).Float32() }, func(f float32) int { return int(NewFloat16(f)) }},
	{"BFloat16", 8, 7, 0x7f80, true,
		func(b int) float32 { return BFloat16(b).Float32() }, func(f float32) int { return int(NewBFloat16(f)) }},
	{"Float8E4M3", 4, 3, 0x7f, false,
		func(b int) float32 { return Float8E4M3(b).Float32() }, func(f float32) int { return int(NewFloat8E4M3(f)) }},
	{"Float8E5M2", 5, 2, 0x7c, true,
		func(b int) float32 { return Float8E5M2(b).Float32() }, func(f float32) int { return int(NewFloat8E5M2(f)) }},
}

func (f format) sign() int { return 1 << (f.exponent + f.fraction) }

// unbounded returns the value of a magnitude as if none were special.
func (f format) unbounded(b int) float64 {
	exponent, significand := b>>f.fraction, b%(1<<f.fraction)
	if exponent > 0 {
		significand += 1 << f.fraction
	}
	bias := 1<<(f.exponent-1) - 1
	return math.Ldexp(float64(significand), max(exponent, 1)-bias-f.fraction)
}

func (f format) value(b int) float64 {
	switch {
	case b >= f.sign():
		return -f.value(b - f.sign())
	case b < f.overflow:
		return f.unbounded(b)
	case b == f.overflow && f.hasInfinity:
		return math.Inf(1)
	default:
		return math.NaN()
	}
}

// nearest finds the magnitude for x, which is not negative, by search.
func (f format) nearest(x float64) int {
	above := sort.Search(f.overflow, func(b int) bool { return f.unbounded(b) >= x })
	if above == 0 {
		return 0
	}
	middle := (f.unbounded(above-1) + f.unbounded(above)) / 2
	if x < middle || x == middle && above%2 == 1 {
		return above - 1
	}
	return above
}

func TestWidenEveryPattern(t *testing.T) {
	for _, f := range formats {
		for b := range 2 * f.sign() {
			got, want := float64(f.widen(b)), f.value(b)
			if math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
				t.Fatalf("%s %#x is %g, want %g", f.name, b, got, want)
			}
		}
	}
}

func TestNarrow(t *testing.T) {
	for _, f := range formats {
		check := func(abs uint32) {
			x := math.Float32frombits(abs)
			got, negative := f.narrow(x), f.narrow(math.Float32frombits(abs|signBit))
			if abs > infinity {
				if !math.IsNaN(f.value(got)) || !math.IsNaN(f.value(negative)) {
					t.Fatalf("%s of NaN ±%#x is %#x and %#x", f.name, abs, got, negative)
				}
			} else if want := f.nearest(float64(x)); got != want || negative != want|f.sign() {
				t.Fatalf("%s of ±%g is %#x and %#x, want magnitude %#x", f.name, x, got, negative, want)
			}
		}
		// Every value of the format, every tie, and the float32s on either side of both.
		for b := range f.overflow {
			for _, x := range []float64{f.unbounded(b), (f.unbounded(b) + f.unbounded(b+1)) / 2} {
				bits := math.Float32bits(float32(x))
				check(max(bits, 1) - 1)
				check(bits)
				check(bits + 1)
			}
		}
		for abs := uint32(0); abs < signBit; abs += 65521 {
			check(abs)
		}
		for _, abs := range []uint32{infinity - 1, infinity, infinity + 1, signBit - 1} {
			check(abs)
		}
	}
}
