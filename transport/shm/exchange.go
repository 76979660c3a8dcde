package shm

import "github.com/gompirun/gompi/internal/shmem"

// While long bodies go both ways, each rank refills every block that it reads, and so the ring is not needed.

// awaitsBlock reports whether this rank owns no block, and one is on its way to the peer or back.
func (l *ringLink) awaitsBlock() bool {
	return l.blocks.count == 0 && l.out.reader.hadAllBlocks.Load() != l.blocks.sent
}

func (l *ringLink) WritePaced(head, body []byte) int {
	l.paced = len(body) >= blockFrom
	if l.err != nil || l.paced && l.awaitsBlock() {
		return 0
	}
	return l.writeOne(head, body)
}

func (l *ringLink) Exchange(into []byte, bypass bool, head, body []byte) (read, written int) {
	part := l.first
	read = min(len(into), len(part))
	wholeBlock := len(l.second) == 0 && read == l.reading.inBlock() && &part[0] == &l.blocks.all[l.reading.block()][0]
	if !wholeBlock || !l.mayUseBlock(head, len(body)) {
		shmem.CopyOut(into, part, bypass)
		l.Discard(read)
		if len(head)+len(body) > 0 {
			written = l.WritePaced(head, body)
		}
		return read, written
	}
	both := min(read, len(body))
	shmem.Exchange(into[:both], part[:both], body[:both], bypass)
	copy(into[both:], part[both:])
	l.refilled += int64(both)
	l.endRecord()
	return read, l.writeInBlock(head, body, both)
}
