package fold

import (
	"strconv"

	"github.com/gompirun/gompi/internal/fold/simd"
)

// routines holds a kernel's assembly, by whether the sources and then the
// destinations are partial results. It is zero where there is none.
type routines [2][2]simd.Routine

func (r *routines) of(fromPartial, toPartial bool) simd.Routine {
	return r[bit(fromPartial)][bit(toPartial)]
}

// routinesOf finds a kernel's routines by their names, which consist of the
// operator, the lanes of the sources, and those of the destinations if they differ.
func routinesOf(kind Kind, code Code, wide bool) (r routines) {
	lanes := lanesOf(kind, code)
	if lanes.element == "" {
		return r
	}
	result := lanes.element
	if wide {
		result = lanes.partial
	}
	for from, src := range []string{lanes.element, lanes.partial} {
		for to, dst := range []string{result, lanes.partial} {
			op := code
			if code == Avg && to == 1 {
				op = Sum
			}
			name := op.String() + src
			if dst != src {
				name += "To" + dst
			}
			r[from][to] = simd.Find(name)
		}
	}
	return r
}

type laneNames struct{ element, partial string }

// lanesOf returns the names of the vector lane types that implement code on kind.
func lanesOf(kind Kind, code Code) laneNames {
	same := func(name string) laneNames { return laneNames{name, name} }
	width := strconv.Itoa(8 * kinds[kind].size)
	switch {
	case code == BitAnd || code == BitOr || code == BitXor:
		return same("U8")
	case kind >= Int8 && kind <= Int64 && (code == Min || code == Max):
		return same("I" + width)
	case kind >= Bool && kind <= Uint64:
		return same("U" + width)
	case kind == Float32 || kind == Complex64 && code != Prod:
		return same("F32")
	case kind == Float64 || kind == Complex128 && code != Prod:
		return same("F64")
	case kind == Float16:
		return laneNames{"F16", "F32"}
	case kind == BFloat16:
		return laneNames{"BF16", "F32"}
	case kind == Float8E4M3:
		return laneNames{"E4M3", "F32"}
	case kind == Float8E5M2:
		return laneNames{"E5M2", "F32"}
	default:
		return laneNames{}
	}
}
