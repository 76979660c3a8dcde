package offload

import (
	"cmp"
	"slices"
)

// Operand names one of the destinations or sources of a fused reduction.
type Operand struct {
	Index int32
	IsDst bool
}

// span is the bytes of an operand in its address space.
type span struct {
	Operand
	start, end uint64
}

// FindOverlap returns a destination and another operand that have bytes in common, unless that is the source of the same
// index and they are the same bytes. Each destination is as long as its source.
func FindOverlap(dsts, srcs []View) (dst, other Operand, found bool) {
	var backends []string // whose address spaces have operands; the host's has no name
	var spans [][]span
	add := func(v View, o Operand) {
		backend, start := "", uint64(uintptr(v.host))
		if v.host == nil {
			backend, start = v.Device().info.Backend, uint64(v.Addr())
		}
		space := slices.Index(backends, backend)
		if space < 0 {
			space, backends, spans = len(backends), append(backends, backend), append(spans, make([]span, 0, len(dsts)+len(srcs)))
		}
		spans[space] = append(spans[space], span{o, start, start + uint64(v.size)})
	}
	for i, v := range srcs { // first, since buffers that have been allocated in turn are then nearly sorted
		if _, same := Overlap(dsts[i], v); !same && v.size > 0 {
			add(v, Operand{int32(i), false})
		}
	}
	for i, v := range dsts {
		if v.size > 0 {
			add(v, Operand{int32(i), true})
		}
	}
	for i := 0; i < len(spans) && !found; i++ {
		dst, other, found = findOverlap(spans[i])
	}
	return dst, other, found
}

func findOverlap(spans []span) (dst, other Operand, found bool) {
	slices.SortFunc(spans, func(a, b span) int {
		if a.start == b.start {
			return cmp.Compare(a.Index, b.Index)
		}
		return cmp.Compare(a.start, b.start)
	})
	var written, read span // of the spans so far, those that end last
	for _, s := range spans {
		switch {
		case s.start < written.end:
			return written.Operand, s.Operand, true
		case s.IsDst && s.start < read.end:
			return s.Operand, read.Operand, true
		case s.IsDst:
			written = s
		case s.end > read.end:
			read = s
		}
	}
	return Operand{}, Operand{}, false
}
