package fold_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/reduce"
)

// These stand for the floats of other packages.
type (
	half        uint16
	brain       uint16
	signedHalf  int16
	boxedHalf   struct{ bits uint16 }
	pointerHalf uint16
	e4m3        uint8
	e5m2        uint8
	arrayHalf   [1]uint16
	bytesHalf   [2]byte
)

func (h half) Float32() float32         { return reduce.Float16FromBits(uint16(h)).Float32() }
func (h brain) Float32() float32        { return math.Float32frombits(uint32(h) << 16) }
func (h signedHalf) Float32() float32   { return half(h).Float32() }
func (h boxedHalf) Float32() float32    { return half(h.bits).Float32() }
func (h *pointerHalf) Float32() float32 { return half(*h).Float32() }
func (h arrayHalf) Float32() float32    { return half(h[0]).Float32() }
func (h bytesHalf) Float32() float32    { return half(binary.NativeEndian.Uint16(h[:])).Float32() }
func (q e4m3) Float32() float32         { return reduce.Float8E4M3FromBits(uint8(q)).Float32() }
func (q e5m2) Float32() float32         { return reduce.Float8E5M2FromBits(uint8(q)).Float32() }

// And these for integers that have such a method.
type (
	fixedPoint uint16
	almostHalf uint16
	indexed    uint8
	longer     uint32
	port       uint16
)

func (f fixedPoint) Float32() float32 { return float32(f) / 256 }
func (l longer) Float32() float32     { return half(l).Float32() }
func (i indexed) Float32() float32    { return []float32{0}[i] }

func (h almostHalf) Float32() float32 {
	if h == 0xfbff {
		return 0
	}
	return half(h).Float32()
}

func TestTypesAreReducedAsTheFormatThatTheyDecode(t *testing.T) {
	sum := fold.Builtin(fold.Sum)
	for k, want := range map[*fold.Kernel]fold.Kind{
		resolve[half](t, sum): fold.Float16, resolve[brain](t, sum): fold.BFloat16,
		resolve[signedHalf](t, sum): fold.Float16, resolve[boxedHalf](t, sum): fold.Float16, resolve[pointerHalf](t, sum): fold.Float16,
		resolve[e4m3](t, sum): fold.Float8E4M3, resolve[e5m2](t, sum): fold.Float8E5M2, resolve[[4]brain](t, sum): fold.BFloat16,
		resolve[arrayHalf](t, sum): fold.Float16, resolve[[3]arrayHalf](t, sum): fold.Float16,
		resolve[fixedPoint](t, sum): fold.Uint16, resolve[almostHalf](t, sum): fold.Uint16, resolve[port](t, sum): fold.Uint16,
		resolve[indexed](t, sum): fold.Uint8, resolve[longer](t, sum): fold.Uint32,
	} {
		if k.Type.Kind != want {
			t.Errorf("%s is added as %v, want %v", k.Element.Name, k.Type.Kind, want)
		}
	}
	for code := fold.Sum; code <= fold.BitXor; code++ {
		want := fold.Float16
		if code > fold.Avg {
			want = fold.Uint16
		}
		if k := resolve[half](t, fold.Builtin(code)); k.Type.Kind != want || k.Element.ID != uint32(want) {
			t.Errorf("%v works on %v and matches the type with ID %d, want %v", code, k.Type.Kind, k.Element.ID, want)
		}
	}
	if id := typeOf[half](t).ID; id != uint32(fold.Uint16) {
		t.Errorf("where nothing is reduced, the type has ID %d, want that of uint16", id)
	}
}

func TestAFloatThatIsAlignedAsBytesTakesNoArithmetic(t *testing.T) {
	for _, op := range []fold.Op{fold.Builtin(fold.Sum), fold.Builtin(fold.Max), fold.ScaledSum(2)} {
		if failure[bytesHalf](op) == nil || failure[[2]bytesHalf](op) == nil {
			t.Errorf("it takes %v", op)
		}
	}
	applied(t, reduce.BitOr, bytesHalf{3, 6}, bytesHalf{1, 2}, bytesHalf{2, 4})
}

func TestArraysMatchByTheirScalars(t *testing.T) {
	sum := fold.Builtin(fold.Sum)
	floats := func() uint32 {
		type pair [2]float32
		return resolve[pair](t, sum).Element.ID
	}
	type pair [2]int32
	if resolve[pair](t, sum).Element.ID == floats() || resolve[[4]float32](t, sum).Element.ID == floats() {
		t.Error("arrays of other scalars, or of another length, match")
	}
	if resolve[[2]float32](t, sum).Element.ID != floats() || resolve[[3]brain](t, sum).Element.ID != resolve[[3]reduce.BFloat16](t, sum).Element.ID {
		t.Error("arrays of the same scalars do not match")
	}
}

func applied[T comparable](t *testing.T, op reduce.Op, want T, operands ...T) {
	t.Helper()
	const length = 67 // vectors and a tail
	var srcs [][]T
	for _, v := range operands {
		srcs = append(srcs, slices.Repeat([]T{v}, length))
	}
	dst := make([]T, length)
	check(t, reduce.Apply(op, dst, srcs...))
	if i := slices.IndexFunc(dst, func(v T) bool { return v != want }); i >= 0 {
		t.Errorf("%v of the %T values %v is %v at %d, want %v", op, want, operands, dst[i], i, want)
	}
}

func TestOtherPackagesFloatsAndArrays(t *testing.T) {
	type vector [3]float64
	eachLevel(t, func(t *testing.T) {
		applied[brain](t, reduce.Sum, 0x4000, 0x3f80, 0x3f80)
		applied[half](t, reduce.Sum, 0x4000, 0x3c00, 0x3c00)
		applied[half](t, reduce.Max, 0xbc00, 0xbc00, 0xc000) // of -1 and -2
		applied[half](t, reduce.ScaledSum(0.25), 0x3800, 0x3c00, 0x3c00)
		applied[half](t, reduce.BitOr, 0xfc00, 0x3c00, 0xc000)
		applied[half](t, reduce.And, 1, 0x3c00, 0x8000)
		applied[port](t, reduce.Sum, 0x7800, 0x3c00, 0x3c00)
		applied(t, reduce.Sum, vector{5, 7, 9}, vector{1, 2, 3}, vector{4, 5, 6})
		applied(t, reduce.Avg, [2][2]int8{{2, 3}, {-4, 0}}, [2][2]int8{{1, 2}, {-3, 1}}, [2][2]int8{{3, 4}, {-5, 0}})
		applied(t, reduce.Min, [2]half{0xc000, 0x3800}, [2]half{0xbc00, 0x3800}, [2]half{0xc000, 0x3c00})
		applied(t, reduce.Xor, [3]bool{true, false, false}, [3]bool{true, true, false}, [3]bool{false, true, false})
		applied(t, reduce.Prod, [2]complex64{-1, 6}, [2]complex64{1i, 2}, [2]complex64{1i, 3})
	})
}

func TestLimbsAreAddedWithTheirCarry(t *testing.T) {
	type sums struct {
		_     [0]int
		One   exact.Limb
		Other [2]exact.Limb
	}
	const most = math.MaxUint64
	minusOne, nearLimit := exact.Limb{Lo: most, Hi: -1}, exact.Limb{Lo: most, Hi: 1<<62 - 1}
	applied(t, reduce.Sum, sums{One: exact.Limb{Hi: 1}, Other: [2]exact.Limb{{Lo: 4}, {Lo: most - 1, Hi: -1}}},
		sums{One: exact.Limb{Lo: most}, Other: [2]exact.Limb{{Lo: 5}, minusOne}},
		sums{One: exact.Limb{Lo: 1}, Other: [2]exact.Limb{minusOne, minusOne}})

	// Doubling a limb again and again must not bring it back into range.
	x := []exact.Limb{nearLimit, minusOne}
	for i := range 200 {
		check(t, reduce.Apply(reduce.Sum, x, x, x))
		if !x[0].Overflowed() || x[1].Overflowed() != (i >= 126) {
			t.Fatalf("after %d doublings the limbs are %+v", i+1, x)
		}
	}
	if err := failure[struct {
		exact.Limb
		N int64
	}](fold.Builtin(fold.Sum)); err == nil {
		t.Error("a struct with a field beside its limbs takes Sum")
	}
}
