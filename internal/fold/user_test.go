package fold_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
)

// mix neither commutes nor associates, so any other order gives other bits.
func mix(x, y uint64) uint64 { return (x*0x9e3779b97f4a7c15 ^ y) * 0xbf58476d1ce4e5b9 >> 1 }

var subtraction = fold.Func("subtraction", func(dst, x, y []uint32) {
	for i := range dst {
		dst[i] = x[i] - y[i]
	}
})

func overlap(a, b []byte) bool {
	gap := uintptr(unsafe.Pointer(&a[0])) - uintptr(unsafe.Pointer(&b[0]))
	return gap < uintptr(len(b)) || -gap < uintptr(len(a))
}

// checkUser folds count elements of T, which is made of words, from n sources.
func checkUser[T any](t *testing.T, n, count int, p fold.Pass, inPlace bool) {
	words := count * int(unsafe.Sizeof(*new(T))) / 8
	wordsOf := func(s []T) []uint64 { return unsafe.Slice((*uint64)(unsafe.Pointer(&s[0])), len(bytesOf(s))/8) }
	want, column := make([]uint64, words), make([]uint64, n)
	var srcs [][]byte
	for range n {
		srcs = append(srcs, bytesOf(make([]uint64, words)))
	}
	for i := range want {
		if i%1024 < 3 { // the rest stay zero, as does their result
			for j := range column {
				column[j] = uint64(i*n + j + 1)
				le.PutUint64(srcs[j][8*i:], column[j])
			}
			want[i] = tree(column, mix)
		}
	}
	dsts, readOnly := [][]byte{bytesOf(make([]uint64, words)), bytesOf(make([]uint64, words))}, srcs
	if inPlace {
		dsts[0], readOnly = srcs[n-1], srcs[:n-1]
	}

	k := resolve[T](t, fold.Func("mix", func(dst, x, y []T) {
		if len(x) != len(dst) || len(y) != len(dst) {
			t.Fatalf("lengths %d, %d and %d", len(dst), len(x), len(y))
		}
		if slices.ContainsFunc(readOnly, func(src []byte) bool { return overlap(src, bytesOf(dst)) }) {
			t.Fatalf("%d sources: dst is in a source", n)
		}
		for _, operand := range [][]T{x, y} {
			if &operand[0] != &dst[0] && overlap(bytesOf(operand), bytesOf(dst)) {
				t.Fatalf("%d sources: dst partly overlaps an operand", n)
			}
		}
		d, a, b := wordsOf(dst), wordsOf(x), wordsOf(y)
		for i := range d {
			d[i] = mix(a[i], b[i])
		}
	}))
	k.Fold(p, pointers(dsts...), pointers(srcs...), count)
	for i, dst := range dsts {
		if string(dst) != string(bytesOf(want)) {
			t.Fatalf("%d sources of %d %s, %+v, in place %v: destination %d is wrong", n, count, k.Type.Name, p, inPlace, i)
		}
	}
}

func TestUserOperatorOrderAndAliasing(t *testing.T) {
	for n := 1; n <= 34; n++ {
		for _, inPlace := range []bool{false, true} {
			checkUser[uint64](t, n, 1, fold.Pass{}, inPlace)
			checkUser[[3]uint64](t, n, 700, fold.Pass{Bypass: n%4 < 2}, inPlace)
		}
	}
}

func TestUserOperatorOnHugeElements(t *testing.T) {
	for _, n := range []int{1, 2, 5} {
		checkUser[[1<<18 + 1]uint64](t, n, 2, fold.Pass{}, true)
	}
}
