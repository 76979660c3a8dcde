package shm

// The body of a record may lie in a block, which then belongs to the record's reader. The reader uses it for
// the next body that it sends. A core can write a cache line that it has just read without asking the other
// core again, which halves the traffic between them when messages go both ways. When they go one way, the
// reader soon owns all blocks, and the writer uses the ring alone.
//
// Invariant: a block is accessed only by its owner. It has none between the publication of its record and
// the time that the reader finds it.
const (
	blocksPerRank = 2
	maxBlockSize  = 64 << 10
	// blockFrom is the least body that goes in a block. A shorter one fits, with a head of 32 bytes, in the
	// pair of cache lines that the reader polls.
	blockFrom = linePair - recordHeaderSize - 32 + 1
)

// blockSize returns the size of the blocks that go with rings of a size.
func blockSize(ringSize int) int { return min(ringSize/4, maxBlockSize) }

// blocks is one rank's view of the blocks of a link. The zero value has none.
type blocks struct {
	size  int
	all   [2 * blocksPerRank][]byte
	owned [2 * blocksPerRank]bool
	stack [2 * blocksPerRank]uint8 // the blocks that this rank owns; it has read the top one last
	count int                      // of those

	sent, received uint64
}

// newBlocks divides the memory behind the two rings into blocks. Each rank begins with those behind the ring
// that it writes. The blocks of the lower rank have the lower indexes.
func newBlocks(own, peers []byte, lower bool) blocks {
	b := blocks{size: len(own) / blocksPerRank}
	ownAt, peersAt := blocksPerRank, 0
	if lower {
		ownAt, peersAt = 0, blocksPerRank
	}
	for i := range blocksPerRank {
		b.all[ownAt+i], b.all[peersAt+i] = own[i*b.size:][:b.size], peers[i*b.size:][:b.size]
		b.push(uint8(ownAt + i))
	}
	return b
}

func (b *blocks) push(index uint8) {
	b.owned[index], b.stack[b.count] = true, index
	b.count++
}

// take gives up the block that this rank has read last, for a record that it is about to send.
func (b *blocks) take() (index uint8, block []byte) {
	b.count--
	index = b.stack[b.count]
	b.owned[index] = false
	b.sent++
	return index, b.all[index]
}

// keep takes over a block that has been read, and reports whether this rank now owns them all.
func (b *blocks) keep(index uint8) (ownsAll bool) {
	b.push(index)
	b.received++
	return b.count == len(b.all)
}

// fromPeer returns a block that a record names, or nil if the peer cannot have sent it.
func (b *blocks) fromPeer(index uint8) []byte {
	if int(index) >= len(b.all) || b.owned[index] {
		return nil
	}
	return b.all[index]
}
