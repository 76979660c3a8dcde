package match

import "math/bits"

// unexpected is a message that arrived before its receive was posted. Only an eager one has bytes.
type unexpected struct {
	header
	bytes    []byte
	sequence uint64
}

// maxUnexpected bounds the unexpected queue of one peer. Credit bounds only the eager messages in it.
const maxUnexpected = 1 << 20

// freeList keeps unexpected messages for reuse. Their capacities are powers of two, and the
// exponent is the size class.
type freeList struct {
	classes [32][]*unexpected
	bytes   int
}

const (
	maxFreeBytes  = 4 << 20
	smallestClass = 6
)

func (l *freeList) get(size int) *unexpected {
	class := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	n := len(l.classes[class])
	if n == 0 {
		return &unexpected{bytes: make([]byte, size, 1<<class)}
	}
	m := l.classes[class][n-1]
	l.classes[class] = l.classes[class][:n-1]
	l.bytes -= cap(m.bytes) + eagerOverhead
	m.bytes = m.bytes[:size]
	return m
}

func (l *freeList) put(m *unexpected) {
	if cost := cap(m.bytes) + eagerOverhead; l.bytes+cost <= maxFreeBytes {
		class := bits.TrailingZeros(uint(cap(m.bytes)))
		l.classes[class] = append(l.classes[class], m)
		l.bytes += cost
	}
}
