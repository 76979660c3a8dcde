package communicator

import (
	"sync/atomic"
	"unsafe"
)

// fewRequests is the most that WaitAny searches from the start.
const fewRequests = 64

// lastFound holds the index that the latest search of a slice has returned. Slices share its entries by
// their addresses, and a wrong entry only makes a search longer.
var lastFound [61]atomic.Int64

// searchFromLast returns the index of a request that is wanted, or -1. It searches in both directions from
// where it last found one. So a loop of WaitAny takes linear time if its requests end in about the order of
// the slice, or in the reverse.
func searchFromLast(requests []Request, wanted func(Request) bool) int {
	last := &lastFound[uintptr(unsafe.Pointer(&requests[0]))%uintptr(len(lastFound))]
	n := len(requests)
	from := int(last.Load()) % n
	for step := range n/2 + 1 {
		for _, i := range [...]int{(from + step) % n, (from + n - step) % n} {
			if wanted(requests[i]) {
				last.Store(int64(i))
				return i
			}
		}
	}
	return -1
}
