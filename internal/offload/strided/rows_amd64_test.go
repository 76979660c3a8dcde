package strided

import (
	"testing"
	"unsafe"
)

func TestWordsAndBypassedRowsHaveAssembly(t *testing.T) {
	var dst, src [64]byte
	for _, test := range []struct {
		row          int
		bypass, fast bool
	}{{4, false, true}, {8, false, true}, {4, true, true}, {24, true, true}, {24, false, false}, {12, true, false}} {
		if fast := copyRowsFast(unsafe.Pointer(&dst), unsafe.Pointer(&src), test.row, Axis{2, 32, 32}, test.bypass); fast != test.fast {
			t.Errorf("%+v: got %t", test, fast)
		}
	}
}
