package grid

import "testing"

func TestOnlyALongMessageIsPackedPastTheCache(t *testing.T) {
	for size, want := range map[int]bool{64 * 64 * 8: false, 256<<10 - 1: false, 256 << 10: true, 256 * 256 * 8: true} {
		if got := packingOf(nil, size).Bypass; got != want {
			t.Errorf("for %d bytes, Bypass is %t", size, got)
		}
	}
}
