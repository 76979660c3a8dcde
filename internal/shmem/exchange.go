package shmem

// exchangeStep is how much is copied out of a block and into it again at a time without vector instructions.
// It stays in the first-level cache in between.
const exchangeStep = 4 << 10

// exchangeInSteps is Exchange in portable Go, which cannot bypass the cache.
func exchangeInSteps(dst, block, src []byte) {
	for len(block) > 0 {
		n := min(len(block), exchangeStep)
		copy(dst, block[:n])
		copy(block[:n], src)
		dst, block, src = dst[n:], block[n:], src[n:]
	}
}
