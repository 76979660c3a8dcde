package strided

import (
	"slices"
	"unsafe"
)

// Part is a copy that begins at an offset of the destination, and at one of the source.
type Part struct {
	Dst, Src int
	Shape
}

// Plan is some copies from one buffer to another. No byte that one of them writes is read or written by another.
//
// Parts that have the same number of planes are copied together, a plane of each at a time. The two faces at the ends of an
// array's rows lie in the same cache lines, and so these are fetched once.
type Plan struct {
	// Bypass has the destination written past the cache, if the processor and the rows allow that.
	Bypass bool

	groups           [][]Part
	dstSpan, srcSpan int
}

// planes returns the count of the outermost axis, or 1 if that is an axis of rows.
func (s Shape) planes() int {
	if len(s.Axes) < 2 {
		return 1
	}
	return s.Axes[len(s.Axes)-1].Count
}

// NewPlan returns the plan of some parts, none of which is empty.
func NewPlan(parts []Part) (p Plan) {
	for _, part := range parts {
		dstSpan, srcSpan := part.Spans()
		p.dstSpan, p.srcSpan = max(p.dstSpan, part.Dst+dstSpan), max(p.srcSpan, part.Src+srcSpan)
		i := slices.IndexFunc(p.groups, func(group []Part) bool { return group[0].planes() == part.planes() })
		if i < 0 {
			i, p.groups = len(p.groups), append(p.groups, nil)
		}
		p.groups[i] = append(p.groups[i], part)
	}
	return p
}

// Copy carries out the plan.
func (p *Plan) Copy(dst, src []byte) {
	if len(p.groups) == 0 {
		return
	}
	to, from := unsafe.Pointer(&dst[:p.dstSpan][0]), unsafe.Pointer(&src[:p.srcSpan][0])
	for _, group := range p.groups {
		planes := group[0].planes()
		for plane := range planes {
			for i := range group {
				part := &group[i]
				a, inner := Axis{}, part.Shape
				if planes > 1 {
					a, inner = inner.Outer()
				}
				inner.copy(unsafe.Add(to, part.Dst+plane*a.Dst), unsafe.Add(from, part.Src+plane*a.Src), p.Bypass)
			}
		}
	}
	if p.Bypass {
		fenceBypassed()
	}
}
