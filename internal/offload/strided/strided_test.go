package strided

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// box is a copy as its caller describes it.
type box struct {
	width          int
	size, dst, src []int
}

// randomBox returns a box with gaps along some axes, and the bytes that each side spans at most.
func randomBox(random *rand.Rand, planes int) (b box, span int) {
	b.width, b.size = []int{1, 2, 3, 4, 8, 16, 24}[random.IntN(7)], []int{planes}
	for range random.IntN(4) {
		b.size = append(b.size, 1+random.IntN(4))
	}
	padded := func() []int {
		size := slices.Clone(b.size)
		for i := range size {
			size[i] += random.IntN(2)
		}
		stride := Dense(size)
		span = max(span, stride[0]*size[0]*b.width)
		return stride
	}
	b.dst, b.src = padded(), padded()
	return b, span
}

// copyElements copies a box an element at a time.
func (b box) copyElements(dst, src []byte) {
	if len(b.size) == 0 {
		copy(dst[:b.width], src)
		return
	}
	for i := range b.size[0] {
		box{b.width, b.size[1:], b.dst[1:], b.src[1:]}.copyElements(dst[i*b.dst[0]*b.width:], src[i*b.src[0]*b.width:])
	}
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
}

func TestACopyMovesItsElementsAndNoOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		b, span := randomBox(random, random.IntN(4))
		s, src := Of(b.width, b.size, b.dst, b.src), noise(span)
		want, got, viaHalves, packed := make([]byte, span), make([]byte, span), make([]byte, span), make([]byte, s.Bytes())
		b.copyElements(want, src)
		dstSpan, srcSpan := s.Spans()
		s.Copy(got[:dstSpan:dstSpan], src[:srcSpan:srcSpan])
		pack, unpack := s.Halves()
		pack.Copy(packed, src)
		unpack.Copy(viaHalves, packed)
		if !bytes.Equal(got, want) || !bytes.Equal(viaHalves, want) {
			t.Fatalf("the copy of %+v is wrong", b)
		}
	}
}

func TestAPlanDoesAllItsParts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	src := noise(1 << 20)
	for range 200 {
		want, end := make([]byte, len(src)), 0
		var parts []Part
		for range random.IntN(8) {
			b, span := randomBox(random, 1+random.IntN(3))
			parts = append(parts, Part{Dst: end, Src: end / 2, Shape: Of(b.width, b.size, b.dst, b.src)})
			b.copyElements(want[end:], src[end/2:])
			end += span
		}
		plan, got := NewPlan(parts), make([]byte, end)
		plan.Bypass = random.IntN(2) == 0
		plan.Copy(got, src)
		if !bytes.Equal(got, want[:end]) {
			t.Fatalf("the copy of %+v is wrong", parts)
		}
	}
}

func TestOppositeFacesAreCopiedTogether(t *testing.T) {
	field := Dense([]int{6, 6, 6})
	face, edge := Of(8, []int{4, 4, 1}, field, field), Of(8, []int{4, 1, 1}, field, field)
	if groups := NewPlan([]Part{{Shape: face}, {Shape: edge}, {Shape: face}}).groups; len(groups) != 2 || len(groups[0]) != 2 {
		t.Errorf("the groups are %v", groups)
	}
}

func TestAxesThatContinueEachOtherAreMerged(t *testing.T) {
	for _, test := range []struct {
		box
		want Shape
	}{
		{box{8, []int{2, 3, 4}, []int{12, 4, 1}, []int{12, 4, 1}}, Shape{Row: 192}},
		{box{8, []int{2, 3, 4}, []int{15, 5, 1}, []int{12, 4, 1}}, Shape{32, []Axis{{6, 40, 32}}}},
		{box{4, []int{5, 1}, []int{7, 1}, []int{1, 1}}, Shape{4, []Axis{{5, 28, 4}}}},
		{box{4, []int{5, 0}, []int{7, 1}, []int{1, 1}}, Shape{}},
	} {
		if got := Of(test.width, test.size, test.dst, test.src); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%+v has the shape %+v, want %+v", test.box, got, test.want)
		}
	}
}

func TestACopyPastItsMemoryPanics(t *testing.T) {
	s := Of(1, []int{2, 2}, []int{3, 1}, []int{2, 1})
	plan := NewPlan([]Part{{Shape: s}})
	for name, short := range map[string]func(){
		"shape": func() { s.Copy(make([]byte, 4), make([]byte, 4)) },
		"plan":  func() { plan.Copy(make([]byte, 5), make([]byte, 3)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("there was no panic")
				}
			}()
			short()
		})
	}
}

func TestManyRowsAndLongOnes(t *testing.T) {
	for _, b := range []box{
		{4, []int{70_000}, []int{2}, []int{3}},
		{8, []int{40_000}, []int{1}, []int{3}},
		{8, []int{300, 200}, []int{200, 1}, []int{202, 1}},
		{8, []int{2, 40_000}, []int{40_000, 1}, []int{40_002, 1}},
	} {
		for _, bypass := range []bool{false, true} {
			want, got, src := make([]byte, 1<<20), make([]byte, 1<<20), noise(1<<20)
			b.copyElements(want, src)
			plan := NewPlan([]Part{{Shape: Of(b.width, b.size, b.dst, b.src)}})
			plan.Bypass = bypass
			plan.Copy(got, src)
			if !bytes.Equal(got, want) {
				t.Errorf("the copy of %+v is wrong, with bypass %t", b, bypass)
			}
		}
	}
}
