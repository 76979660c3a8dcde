package e2e

import (
	"context"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// An element is an element type that MPI has too. Its methods take operands as bytes.
type element interface {
	fmt.Stringer
	operators() []reduce.Op
	width() int
	random(r *rand.Rand, op reduce.Op, n int) []byte
	// compare makes a rank's call, and compares the result with each peer's.
	compare(ctx context.Context, c *comm.Comm, s step, src []byte, theirs map[string][]byte) error
}

type elementOf[T any] struct {
	ops  []reduce.Op
	draw func(r *rand.Rand, op reduce.Op) T
	// agree is given the number of ranks that went into a result, or 0 if it is a copy.
	agree func(ours, theirs T, op reduce.Op, sources int) bool
}

func (elementOf[T]) String() string           { return fmt.Sprintf("%T", *new(T)) }
func (elementOf[T]) width() int               { return int(unsafe.Sizeof(*new(T))) }
func (e elementOf[T]) operators() []reduce.Op { return e.ops }

func (e elementOf[T]) bytes(s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*e.width())
}

func (e elementOf[T]) random(r *rand.Rand, op reduce.Op, n int) []byte {
	s := make([]T, n)
	for i := range s {
		s[i] = e.draw(r, op)
	}
	return e.bytes(s)
}

func (e elementOf[T]) compare(ctx context.Context, c *comm.Comm, s step, input []byte, theirs map[string][]byte) error {
	dst, src := operands(s, c.Rank(), func(n int) []T { return make([]T, n) })
	copy(e.bytes(src), input)
	if err := call(ctx, c, s, dst, src); err != nil {
		return err
	}
	sources := 0
	if sh := s.kind.Shape(); sh.Folds {
		_, sources = sh.Sources(c.Rank(), s.ranks, s.root)
	}
	want := make([]T, len(dst))
	for peer, result := range theirs {
		copy(e.bytes(want), result)
		for i := range dst {
			if !e.agree(dst[i], want[i], s.op, sources) {
				return fmt.Errorf("%w: element %d is %v, and %v in %s", errDiffers, i, dst[i], want[i], peer)
			}
		}
	}
	return nil
}

var (
	arithmetic = []reduce.Op{reduce.Sum, reduce.Prod, reduce.Min, reduce.Max}
	logical    = []reduce.Op{reduce.And, reduce.Or, reduce.Xor}
	bitwise    = []reduce.Op{reduce.BitAnd, reduce.BitOr, reduce.BitXor}

	// compose does not commute. See testdata/oracle.c.
	compose = reduce.Func("compose", func(dst, x, y []uint64) {
		for i := range dst {
			dst[i] = (y[i]>>32)*(x[i]>>32)<<32 | uint64(uint32((y[i]>>32)*x[i]+y[i]))
		}
	})

	elements = []element{
		elementOf[bool]{logical, biasedBool, func(a, b bool, _ reduce.Op, _ int) bool { return a == b }},
		integers[int8](), integers[int16](), integers[int32](), integers[int64](),
		integers[uint8](), integers[uint16](), integers[uint32](), integers[uint64](compose),
		floats[float32](0x1p-24), floats[float64](0x1p-53), complexes[complex64](0x1p-24), complexes[complex128](0x1p-53),
		located[int64](), located[float64](),
	}
)

// biasedBool mostly returns the operator's identity, so that a result depends on many ranks.
func biasedBool(r *rand.Rand, op reduce.Op) bool { return (r.IntN(5) == 0) != (op == reduce.And) }

func integers[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](more ...reduce.Op) element {
	draw := func(r *rand.Rand, op reduce.Op) T {
		if slices.Contains(logical, op) && !biasedBool(r, op) {
			return 0
		}
		return T(r.Uint64())
	}
	return elementOf[T]{slices.Concat(arithmetic, logical, bitwise, more), draw, func(ours, theirs T, op reduce.Op, sources int) bool {
		// MPI hands a lone operand back as it is, where a logical operator of ours gives 0 or 1.
		if sources == 1 && slices.Contains(logical, op) && theirs != 0 {
			theirs = 1
		}
		return ours == theirs
	}}
}

// moderate returns a number from 0.5 to 2 in magnitude.
func moderate(r *rand.Rand) float64 { return math.Copysign(0.5+1.5*r.Float64(), r.NormFloat64()) }

// withinRounding allows each side the error bound of its sources-1 operations, in any order.
func withinRounding(ours, theirs complex128, op reduce.Op, sources int, unit float64) bool {
	var scale float64
	switch op {
	case reduce.Sum:
		scale = 2 * math.Sqrt2 * float64(sources) // at least the sum of the magnitudes
	case reduce.Prod:
		scale = 3 * cmplx.Abs(theirs) // a complex product is off by under 3 units
	}
	return cmplx.Abs(ours-theirs) <= 2*float64(max(sources-1, 0))*unit*scale
}

func floats[T float32 | float64](unit float64) element {
	return elementOf[T]{arithmetic, func(r *rand.Rand, _ reduce.Op) T { return T(moderate(r)) }, func(a, b T, op reduce.Op, sources int) bool {
		return withinRounding(complex(float64(a), 0), complex(float64(b), 0), op, sources, unit)
	}}
}

func complexes[T complex64 | complex128](unit float64) element {
	draw := func(r *rand.Rand, _ reduce.Op) T { return T(complex(moderate(r), moderate(r))) }
	return elementOf[T]{arithmetic[:2], draw, func(a, b T, op reduce.Op, sources int) bool {
		return withinRounding(complex128(a), complex128(b), op, sources, unit)
	}}
}

// located returns an element of value-and-index pairs whose values are often equal. MPI's
// index is the low half of ours, and the high half is MPI's padding.
func located[V int64 | float64]() element {
	draw := func(r *rand.Rand, _ reduce.Op) reduce.Loc[V] {
		return reduce.Loc[V]{Value: V(r.IntN(5) - 2), Index: int64(r.Int32())}
	}
	return elementOf[reduce.Loc[V]]{[]reduce.Op{reduce.MinLoc, reduce.MaxLoc}, draw, func(ours, theirs reduce.Loc[V], _ reduce.Op, _ int) bool {
		return ours.Value == theirs.Value && ours.Index == int64(int32(theirs.Index))
	}}
}
