// Package costmodel estimates how long a reduction takes on the host side and on the device side,
// from a table of measurements, and keeps such tables on disk. It never touches a buffer.
//
// Estimating is pure and does not allocate. A Table does not change once it is in use,
// so everything here may run concurrently. All times are in seconds.
package costmodel

import (
	"math"
	"math/bits"

	"github.com/gompirun/gompi/internal/fold"
)

// Sizes are the sizes in bytes at which curves are measured. A curve is needed because the cost
// of a copy is not linear: drivers and caches each behave differently above some size.
var Sizes = [...]int{64, 4 << 10, 16 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20, 8 << 20}

// Curve holds a time for each of Sizes.
type Curve [len(Sizes)]float64

// At interpolates the curve, and continues it in proportion past its end.
func (c *Curve) At(bytes float64) float64 {
	if bytes <= float64(Sizes[0]) {
		return c[0]
	}
	for i := 1; i < len(Sizes); i++ {
		if lo, hi := float64(Sizes[i-1]), float64(Sizes[i]); bytes <= hi {
			return c[i-1] + (c[i]-c[i-1])*(bytes-lo)/(hi-lo)
		}
	}
	return c[len(c)-1] * bytes / float64(Sizes[len(Sizes)-1])
}

// Widths is the number of element widths: 1, 2, 4, 8 and 16 bytes.
const Widths = 5

// WidthIndex returns the place of an element size among the Widths.
func WidthIndex(size int) int { return min(bits.Len(uint(size))-1, Widths-1) }

// Table is what was measured for one GPU on one host. Every device time includes
// queuing the work and seeing that it is done.
type Table struct {
	Launch float64 // a kernel on very few elements
	Queue  float64 // the extra time of a small copy that is queued behind another

	Up, Down    Curve // a copy from pinned memory to the device, and back
	Read, Write Curve // a kernel that reads a pinned source, or writes a pinned destination
	Copy        Curve // the host copying a slab that is not in its core's cache
	Sum         Curve // the host adding two vectors of float32
	Wire        Curve // the host sending a message over a link and receiving it

	// DeviceRate is the bytes per second, read plus written, of a kernel on each width.
	DeviceRate [Widths]float64
	// HostRate is the bytes of one operand per second that one core folds from two sources
	// in its cache, by kind and operator. It is zero for pairs that do not exist.
	HostRate [fold.LocFloat64 + 1][fold.User]float64
}

// Curves returns the table's curves with their names.
func (t *Table) Curves() []NamedCurve {
	return []NamedCurve{
		{"up", &t.Up}, {"down", &t.Down}, {"read", &t.Read}, {"write", &t.Write},
		{"copy", &t.Copy}, {"sum", &t.Sum}, {"wire", &t.Wire},
	}
}

// NamedCurve is one curve of a Table.
type NamedCurve struct {
	Name  string
	Curve *Curve
}

// complete reports whether every figure that Estimate may read is there.
func (t *Table) complete() bool {
	figures := append([]float64{t.Launch, t.Queue}, t.DeviceRate[:]...)
	for _, c := range t.Curves() {
		figures = append(figures, c.Curve[:]...)
	}
	for _, k := range fold.Builtins() {
		figures = append(figures, t.HostRate[k.Type.Kind][k.Code])
	}
	for _, f := range figures {
		if !(f > 0) || math.IsInf(f, 1) {
			return false
		}
	}
	return true
}
