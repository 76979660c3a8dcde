package shmem

import "sync/atomic"

// freeLogSize makes a freeLog fill whole lines.
const freeLogSize = 4*line/8 - 1

// A freeLog holds the offsets of the latest buffers that a rank has freed, so that its neighbours can
// unmap them. It is only a hint: a reader that is overtaken keeps or drops a mapping needlessly.
//
// Invariant: one goroutine at a time adds to it, and entry n is at offsets[n%freeLogSize].
type freeLog struct {
	count   atomic.Uint64
	offsets [freeLogSize]atomic.Int64
}

func (l *freeLog) add(offset int64) {
	l.offsets[l.count.Load()%freeLogSize].Store(offset)
	l.count.Add(1)
}

// mayHold reports whether an offset is among the entries in [from, to), or some of those are overwritten.
func (l *freeLog) mayHold(offset int64, from, to uint64) bool {
	for n := from; n < to; n++ {
		if l.count.Load()-n >= freeLogSize || l.offsets[n%freeLogSize].Load() == offset {
			return true
		}
	}
	return false
}
