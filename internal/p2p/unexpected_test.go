package p2p

import "testing"

// cycle takes as many messages of a size from a list as the credit of all peers allows, and gives them back.
func (l *freeList) cycle(held []*message, size int) {
	for range totalCredit / (size + eagerOverhead) {
		held = append(held, l.get(size))
	}
	for _, m := range held {
		l.put(m)
	}
}

// Otherwise a long collective would leave garbage in proportion to its length.
func TestUnexpectedMessagesAreReusedAfterTheirSizeChanges(t *testing.T) {
	var l freeList
	held := make([]*message, 0, totalCredit>>10)
	for _, size := range []int{4<<10 + 1, 256 << 10, 256<<10 + 1, 20 << 10} {
		if allocations := testing.AllocsPerRun(2, func() { l.cycle(held, size) }); allocations != 0 {
			t.Errorf("messages of %d bytes take %v allocations each time", size, allocations)
		}
		if l.bytes > maxFreeBytes {
			t.Errorf("the list holds %d bytes", l.bytes)
		}
	}
}
