package fold

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/minifloat"
)

type (
	// A combiner sets dst[i] to x[i] op y[i]. dst may be x or y.
	combiner func(dst, x, y unsafe.Pointer, n int)
	// A converter sets dst[i] to src[i] in another format. They do not overlap.
	converter func(dst, src unsafe.Pointer, n int)
)

// arithmetic is the portable definition of a kernel. A fold widens its sources
// to partial results, combines them, divides, and narrows. Every step but
// combine is nil where it would change nothing.
type arithmetic struct {
	widen   converter
	combine combiner
	// normalize is used when a fold has only one source, which it gets as both x and y. It puts
	// the values in the form that combine would leave, such as 0 or 1.
	normalize combiner
	divide    func(x unsafe.Pointer, n, ranks int)
	// multiply is what a scaled kernel does in place of divide. Only averages of floats have it.
	multiply func(x unsafe.Pointer, n int, factor float64)
	narrow   converter
}

// arithmeticOf is the operator-by-type table.
func arithmeticOf(kind Kind) map[Code]arithmetic {
	switch kind {
	case Bool:
		return logicalOps[uint8]()
	case Int8:
		return integerOps[int8, int64]()
	case Int16:
		return integerOps[int16, int64]()
	case Int32:
		return integerOps[int32, int64]()
	case Int64:
		return integerOps[int64, int64]()
	case Uint8:
		return integerOps[uint8, uint64]()
	case Uint16:
		return integerOps[uint16, uint64]()
	case Uint32:
		return integerOps[uint32, uint64]()
	case Uint64:
		return integerOps[uint64, uint64]()
	case Float32:
		return floatOps[float32]()
	case Float64:
		return floatOps[float64]()
	case Complex64:
		return complexOps[float32]()
	case Complex128:
		return complexOps[float64]()
	case Float16:
		return minifloatOps(minifloat.WidenFloat16, minifloat.NarrowFloat16)
	case BFloat16:
		return minifloatOps(minifloat.WidenBFloat16, minifloat.NarrowBFloat16)
	case Float8E4M3:
		return minifloatOps(minifloat.WidenFloat8E4M3, minifloat.NarrowFloat8E4M3)
	case Float8E5M2:
		return minifloatOps(minifloat.WidenFloat8E5M2, minifloat.NarrowFloat8E5M2)
	case LocInt32:
		return locOps[int32]()
	case LocInt64:
		return locOps[int64]()
	case LocFloat32:
		return locOps[float32]()
	case LocFloat64:
		return locOps[float64]()
	case Limb:
		return map[Code]arithmetic{Sum: {combine: sumLimbs}}
	default:
		return nil
	}
}

func logicalOps[T integer]() map[Code]arithmetic {
	return map[Code]arithmetic{
		And: {combine: and[T], normalize: or[T]},
		Or:  {combine: or[T], normalize: or[T]},
		Xor: {combine: xor[T], normalize: or[T]},
	}
}

// integerOps divides in Wide, because T may not hold the number of ranks.
func integerOps[T integer, Wide int64 | uint64]() map[Code]arithmetic {
	ops := logicalOps[T]()
	addNumberOps[T, Wide](ops)
	ops[BitAnd] = arithmetic{combine: bitAnd[T]}
	ops[BitOr] = arithmetic{combine: bitOr[T]}
	ops[BitXor] = arithmetic{combine: bitXor[T]}
	return ops
}

func floatOps[T float]() map[Code]arithmetic {
	ops := map[Code]arithmetic{}
	addNumberOps[T, T](ops)
	average := ops[Avg]
	average.multiply = multiply[T]
	ops[Avg] = average
	return ops
}

func addNumberOps[T, Wide number](ops map[Code]arithmetic) {
	ops[Sum] = arithmetic{combine: sum[T]}
	ops[Prod] = arithmetic{combine: product[T]}
	ops[Min] = arithmetic{combine: minimum[T]}
	ops[Max] = arithmetic{combine: maximum[T]}
	ops[Avg] = arithmetic{combine: sum[T], divide: divide[T, Wide]}
}

// complexOps takes the type of one component.
func complexOps[T float]() map[Code]arithmetic {
	add := func(dst, x, y unsafe.Pointer, n int) { sum[T](dst, x, y, 2*n) }
	return map[Code]arithmetic{
		Sum:  {combine: add},
		Prod: {combine: complexProduct[T]},
		Avg: {
			combine:  add,
			divide:   func(x unsafe.Pointer, n, ranks int) { divide[T, T](x, 2*n, ranks) },
			multiply: func(x unsafe.Pointer, n int, factor float64) { multiply[T](x, 2*n, factor) },
		},
	}
}

func minifloatOps[T any](widen func([]float32, []T), narrow func([]T, []float32)) map[Code]arithmetic {
	ops := floatOps[float32]()
	for code, a := range ops {
		a.widen = func(dst, src unsafe.Pointer, n int) { widen(view[float32](dst, n), view[T](src, n)) }
		a.narrow = func(dst, src unsafe.Pointer, n int) { narrow(view[T](dst, n), view[float32](src, n)) }
		ops[code] = a
	}
	return ops
}

func locOps[V number]() map[Code]arithmetic {
	return map[Code]arithmetic{
		MinLoc: {combine: minLoc[V], normalize: minLoc[V]},
		MaxLoc: {combine: maxLoc[V], normalize: maxLoc[V]},
	}
}
