package shm

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/gompirun/gompi/internal/fold/foldtest"
)

func TestOnlyLongBodiesOfAFarRingTakeNonTemporalStores(t *testing.T) {
	if !cpu.X86.HasAVX {
		t.Skip("needs non-temporal stores")
	}
	for _, c := range []struct {
		bypass bool
		size   int
		want   bool
	}{{true, timedFrom, true}, {true, timedFrom - 1, false}, {false, timedFrom, false}} {
		s, src := ringStores{bypass: c.bypass}, make([]byte, c.size)
		a := foldtest.FirstAccess(c.size, func(dst unsafe.Pointer) { s.copy(unsafe.Slice((*byte)(dst), c.size), src) })
		if a.In("moveVectorsBypassing") != c.want {
			t.Errorf("%+v: the body was stored by %v", c, a.Stack)
		}
	}
}
