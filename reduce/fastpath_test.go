package reduce_test

import (
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/reduce"
)

func TestTwoSourcesNeedNoLists(t *testing.T) {
	src := make([]float32, 1024)
	a := foldtest.FirstAccess(4*len(src), func(dst unsafe.Pointer) {
		if err := reduce.Apply(reduce.Sum, unsafe.Slice((*float32)(dst), len(src)), src, src); err != nil {
			t.Error(err)
		}
	})
	if !a.In("FoldPair") || a.In("FoldAt") == (fold.Active() == fold.AVX2) {
		t.Errorf("at level %v they were folded by %v", fold.Active(), a.Stack)
	}
}
