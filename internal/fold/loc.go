package fold

import (
	"math"
	"unsafe"
)

// loc has the layout of reduce.Loc.
type loc[V number] struct {
	value V
	index int64
}

func minLoc[V number](dst, x, y unsafe.Pointer, n int) { extremeLoc[V](dst, x, y, n, false) }
func maxLoc[V number](dst, x, y unsafe.Pointer, n int) { extremeLoc[V](dst, x, y, n, true) }

func extremeLoc[V number](dst, x, y unsafe.Pointer, n int, largest bool) {
	d, left, right := operands[loc[V]](dst, x, y, n)
	for i := range d {
		a, b := left[i], right[i]
		takeRight := (b.value > a.value) == largest
		if bit(b.value > a.value)|bit(b.value < a.value) == 0 {
			takeRight = winsTie(float64(a.value), float64(b.value), b.index < a.index, largest)
		}
		if takeRight {
			a = b
		}
		*(*uint64)(unsafe.Pointer(&d[i])) = 0 // any padding after the value
		d[i].value, d[i].index = a.value, a.index
	}
}

// winsTie reports whether b is chosen over a when neither is less than the other.
func winsTie(a, b float64, lowerIndex, largest bool) bool {
	switch {
	case math.IsNaN(a) != math.IsNaN(b):
		return math.IsNaN(b)
	case a == 0 && math.Signbit(a) != math.Signbit(b):
		return math.Signbit(a) == largest
	default:
		return lowerIndex
	}
}
