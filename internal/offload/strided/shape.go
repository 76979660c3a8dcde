// Package strided describes copies between boxes of elements that lie at constant strides, and carries them out on the
// host.
//
// A Shape does not change once it is made. Callers own the memory, and check that the boxes lie within it.
package strided

import "slices"

// Axis repeats everything inside it Count times, at distances of so many bytes in the destination and in the source.
type Axis struct{ Count, Dst, Src int }

// Shape is a copy of rows of consecutive bytes. The zero Shape copies nothing.
type Shape struct {
	Row  int    // in bytes
	Axes []Axis // the innermost first; each has a count above 1
}

// Of returns the shape of a copy of a box of elements of width bytes. The strides are in elements, and the outermost axis comes
// first. Axes that continue each other on both sides become one.
func Of(width int, size, dstStride, srcStride []int) Shape {
	s := Shape{Row: width}
	for i, count := range slices.Backward(size) {
		a, last := Axis{count, dstStride[i] * width, srcStride[i] * width}, len(s.Axes)-1
		switch {
		case count == 0:
			return Shape{}
		case count == 1:
		case last < 0 && a.Dst == s.Row && a.Src == s.Row:
			s.Row *= count
		case last >= 0 && a.Dst == s.Axes[last].Dst*s.Axes[last].Count && a.Src == s.Axes[last].Src*s.Axes[last].Count:
			s.Axes[last].Count *= count
		default:
			s.Axes = append(s.Axes, a)
		}
	}
	return s
}

// Dense returns the strides of a row-major array.
func Dense(size []int) []int {
	stride, next := make([]int, len(size)), 1
	for i, count := range slices.Backward(size) {
		stride[i], next = next, next*count
	}
	return stride
}

// Bytes returns how many bytes are copied.
func (s Shape) Bytes() int {
	n := s.Row
	for _, a := range s.Axes {
		n *= a.Count
	}
	return n
}

// Spans returns the distance from the first byte to past the last one, on each side.
func (s Shape) Spans() (dst, src int) {
	dst, src = s.Row, s.Row
	for _, a := range s.Axes {
		dst, src = dst+(a.Count-1)*a.Dst, src+(a.Count-1)*a.Src
	}
	return dst, src
}

// Halves returns the two copies that do what s does, through a dense temporary.
func (s Shape) Halves() (pack, unpack Shape) {
	size, dst, src := []int{s.Row}, []int{1}, []int{1}
	for _, a := range s.Axes {
		size, dst, src = slices.Insert(size, 0, a.Count), slices.Insert(dst, 0, a.Dst), slices.Insert(src, 0, a.Src)
	}
	dense := Dense(size)
	return Of(1, size, dense, src), Of(1, size, dst, dense)
}

// Outer returns the outermost axis of a shape that has any, and the shape that it repeats.
func (s Shape) Outer() (Axis, Shape) {
	last := len(s.Axes) - 1
	return s.Axes[last], Shape{s.Row, s.Axes[:last]}
}
