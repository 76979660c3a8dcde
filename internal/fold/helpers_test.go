package fold_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/sys/race"
)

// eachLevel runs f with each level that the CPU has as the active one.
func eachLevel(t *testing.T, f func(t *testing.T)) {
	t.Logf("this CPU runs levels %v", fold.Levels())
	for _, level := range fold.Levels() {
		t.Run(level.String(), func(t *testing.T) {
			useLevel(t, level)
			f(t)
		})
	}
}

func useLevel(tb testing.TB, level fold.Level) {
	before := fold.Active()
	tb.Cleanup(func() { check(tb, fold.SetLevel(before.String())) })
	check(tb, fold.SetLevel(level.String()))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// brief reports whether the tests should sample their cases.
func brief() bool { return testing.Short() || race.Enabled }

// passes returns the passes in which k behaves differently.
func passes(k *fold.Kernel, ranks int) []fold.Pass {
	all := []fold.Pass{{Ranks: ranks}}
	if k.Code == fold.Avg || k.PartialSize != k.Type.Size {
		all = append(all, fold.Pass{ToPartial: true})
	}
	if k.PartialSize != k.Type.Size {
		all = append(all, fold.Pass{FromPartial: true, Ranks: ranks}, fold.Pass{FromPartial: true, ToPartial: true})
	}
	return all
}

func itemSize(k *fold.Kernel, partial bool) int {
	if partial {
		return k.PartialSize
	}
	return k.Type.Size
}

// aligned returns n bytes that start skew bytes after a cache line does.
func aligned(n, skew int) []byte {
	b := make([]byte, n+skew+64)
	start := int(-uintptr(unsafe.Pointer(&b[0]))%64) + skew
	return b[start : start+n]
}

func sources(k *fold.Kernel, partial bool, n, count int) [][]byte {
	srcs := make([][]byte, n)
	for i := range srcs {
		size := itemSize(k, partial)
		srcs[i] = aligned(count*size, i%3*min(size, 8))
		foldtest.Fill(srcs[i], k, partial, uint64(n*1000+i))
	}
	return srcs
}

func pointers(operands ...[]byte) []unsafe.Pointer {
	p := make([]unsafe.Pointer, len(operands))
	for i, b := range operands {
		p[i] = unsafe.Pointer(unsafe.SliceData(b))
	}
	return p
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

func lookup(tb testing.TB, kind fold.Kind, code fold.Code) *fold.Kernel {
	k, err := fold.Lookup(kind, code)
	check(tb, err)
	return k
}

// tree reduces items by the rule as it is stated: pair neighbours, carry up an odd one, repeat.
func tree[T any](items []T, op func(x, y T) T) T {
	for len(items) > 1 {
		var next []T
		for pair := range slices.Chunk(items, 2) {
			if len(pair) == 1 {
				next = append(next, pair[0])
			} else {
				next = append(next, op(pair[0], pair[1]))
			}
		}
		items = next
	}
	return items[0]
}
