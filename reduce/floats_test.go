package reduce_test

import (
	"math"
	"testing"

	"github.com/gompirun/gompi/reduce"
)

type narrow[B any] interface {
	Bits() B
	Float32() float32
}

// checkFormat holds a format to its row of the table in docs/operators.md.
func checkFormat[B uint8 | uint16, T narrow[B]](t *testing.T, round func(float32) T, fromBits func(B) T, smallest, largest, roundsDown float32, overflow float64) {
	t.Helper()
	var most float32
	for b := range int(^B(0)) + 1 {
		x := fromBits(B(b))
		value := x.Float32()
		if x.Bits() != B(b) || !math.IsNaN(float64(value)) && round(value).Bits() != B(b) {
			t.Fatalf("%T %#x has the bits %#x and the value %v, which gives %#x", x, b, x.Bits(), value, round(value).Bits())
		}
		if value > most && value <= math.MaxFloat32 {
			most = value
		}
	}
	if least := fromBits(1).Float32(); least != smallest || most != largest {
		t.Errorf("%T runs from %g to %g, want %g to %g", round(0), least, most, smallest, largest)
	}
	for _, c := range [][2]float32{
		{smallest / 2, 0}, {smallest * 0.75, smallest}, {smallest * 1.5, 2 * smallest},
		{roundsDown, largest}, {math.Nextafter32(roundsDown, math.MaxFloat32), float32(overflow)}, {float32(inf), float32(overflow)},
	} {
		for _, sign := range []float32{1, -1} {
			got, want := round(sign*c[0]).Float32(), sign*c[1]
			if math.Float32bits(got) != math.Float32bits(want) && (!math.IsNaN(float64(got)) || !math.IsNaN(float64(want))) {
				t.Errorf("%T of %g is %g, want %g", round(0), sign*c[0], got, want)
			}
		}
	}
}

func TestFormats(t *testing.T) {
	below := func(f float32) float32 { return math.Nextafter32(f, 0) }
	checkFormat(t, reduce.NewFloat16, reduce.Float16FromBits, 0x1p-24, 65504, below(65520), inf)
	checkFormat(t, reduce.NewBFloat16, reduce.BFloat16FromBits, 0x1p-133, 0x1.fep127, below(0x1.ffp127), inf)
	checkFormat(t, reduce.NewFloat8E4M3, reduce.Float8E4M3FromBits, 0x1p-9, 448, 464, nan)
	checkFormat(t, reduce.NewFloat8E5M2, reduce.Float8E5M2FromBits, 0x1p-16, 57344, below(61440), inf)
}
