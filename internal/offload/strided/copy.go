package strided

import "unsafe"

// Copy carries out the copy. No byte that it writes is one that it reads.
//
// Invariant: no pointer is made past the last row, since that may be the end of an allocation.
func (s Shape) Copy(dst, src []byte) {
	if s.Row == 0 {
		return
	}
	dstSpan, srcSpan := s.Spans()
	s.copy(unsafe.Pointer(&dst[:dstSpan][0]), unsafe.Pointer(&src[:srcSpan][0]), false)
}

func (s Shape) copy(dst, src unsafe.Pointer, bypass bool) {
	if len(s.Axes) > 1 {
		a, inner := s.Outer()
		for i := range a.Count {
			inner.copy(unsafe.Add(dst, i*a.Dst), unsafe.Add(src, i*a.Src), bypass)
		}
		return
	}
	a := Axis{Count: 1}
	if len(s.Axes) == 1 {
		a = s.Axes[0]
	}
	if copyRowsFast(dst, src, s.Row, a, bypass) {
		return
	}
	switch s.Row {
	case 1:
		copyShortRows[[1]byte](dst, src, a)
	case 2:
		copyShortRows[[2]byte](dst, src, a)
	case 4:
		copyShortRows[[4]byte](dst, src, a)
	case 8:
		copyShortRows[[8]byte](dst, src, a)
	case 16:
		copyShortRows[[16]byte](dst, src, a)
	default:
		for i := range a.Count {
			copy(unsafe.Slice((*byte)(unsafe.Add(dst, i*a.Dst)), s.Row), unsafe.Slice((*byte)(unsafe.Add(src, i*a.Src)), s.Row))
		}
	}
}

// copyShortRows copies rows that are one load and one store, for which a call of memmove would take most of the time.
func copyShortRows[Row [1]byte | [2]byte | [4]byte | [8]byte | [16]byte](dst, src unsafe.Pointer, a Axis) {
	for i := range a.Count {
		*(*Row)(unsafe.Add(dst, i*a.Dst)) = *(*Row)(unsafe.Add(src, i*a.Src))
	}
}
