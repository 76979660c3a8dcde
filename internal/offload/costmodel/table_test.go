package costmodel

import (
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
)

// line is a curve with a fixed delay and a rate in bytes per second.
func line(delay, rate float64) (c Curve) {
	for i, size := range Sizes {
		c[i] = delay + float64(size)/rate
	}
	return c
}

// sample has round figures of the order of a data-centre GPU's.
func sample() *Table {
	t := &Table{
		Launch: 10e-6, Queue: 2e-6,
		Up: line(7e-6, 40e9), Down: line(8e-6, 45e9), Read: line(10e-6, 40e9), Write: line(10e-6, 45e9),
		Copy: line(20e-9, 20e9), Sum: line(20e-9, 10e9), Wire: line(8e-6, 4e9),
		DeviceRate: [Widths]float64{2800e9, 2900e9, 3000e9, 3000e9, 3000e9},
	}
	for _, k := range fold.Builtins() {
		t.HostRate[k.Type.Kind][k.Code] = 40e9
	}
	t.HostRate[fold.Float8E4M3][fold.Sum] = 0.5e9
	return t
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*math.Abs(b) }

func TestCurveAt(t *testing.T) {
	c := Curve{1, 2, 8, 3, 5, 6, 7, 9}
	for bytes, want := range map[float64]float64{
		0: 1, 64: 1, 4 << 10: 2, 10 << 10: 5, 24 << 10: 5.5, 8 << 20: 9, 32 << 20: 36,
	} {
		if got := c.At(bytes); !near(got, want) {
			t.Errorf("at %g bytes: %g, want %g", bytes, got, want)
		}
	}
}

func TestWidthIndex(t *testing.T) {
	for size, want := range map[int]int{1: 0, 2: 1, 4: 2, 8: 3, 16: 4, 1000: 4} {
		if got := WidthIndex(size); got != want {
			t.Errorf("%d bytes: %d, want %d", size, got, want)
		}
	}
}

func TestATableNeedsEveryFigure(t *testing.T) {
	table := sample()
	if !table.complete() {
		t.Fatal("the sample is not complete")
	}
	figures := []*float64{&table.Launch, &table.Queue, &table.DeviceRate[Widths-1], &table.HostRate[fold.LocFloat64][fold.MaxLoc]}
	for _, c := range []*Curve{&table.Up, &table.Down, &table.Read, &table.Write, &table.Copy, &table.Sum, &table.Wire} {
		figures = append(figures, &c[3])
	}
	for i, figure := range figures {
		good := *figure
		for _, *figure = range []float64{0, -1, math.NaN(), math.Inf(1)} {
			if table.complete() {
				t.Errorf("figure %d may be %g", i, *figure)
			}
		}
		*figure = good
	}
}
