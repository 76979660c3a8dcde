package shm

import (
	"math"
	"time"

	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// If the two ends of a link share no cache, the writer takes several times as long to overwrite the ring, which the reader
// has read, as to write past the cache. Ranks move, so a writer times both ways now and then.
const (
	// timedFrom is the least body for which the choice matters.
	timedFrom = 8 << 10
	// In each period of so many such bodies, the last trials are timed. They take the two ways in turn.
	period, trials = 256, 6
	// farFactor is how many times as slow the cache must be. It allows for the reader, who is slower from memory.
	farFactor = 2
)

// ringStores copies bodies to a ring. The zero value is ready.
type ringStores struct {
	bypass bool
	count  int              // of the bodies in this period
	least  [2]time.Duration // for timedFrom bytes: through the cache, and past it
}

func (s *ringStores) copy(dst, src []byte) {
	n := min(len(dst), len(src))
	if n < timedFrom {
		shmem.Copy(dst, src)
		return
	}
	if s.count < period-trials {
		s.count++
		copyToRing(dst, src, s.bypass)
		return
	}
	began := backoff.Now()
	copyToRing(dst, src, s.count%2 == 1)
	s.noteTrial((backoff.Now() - began) * timedFrom / time.Duration(n))
}

func copyToRing(dst, src []byte, bypass bool) {
	if bypass {
		shmem.CopyOut(dst, src, true)
	} else {
		shmem.Copy(dst, src)
	}
}

func (s *ringStores) noteTrial(took time.Duration) {
	if s.count == period-trials {
		s.least = [2]time.Duration{math.MaxInt64, math.MaxInt64}
	}
	way := s.count % 2
	s.least[way] = min(s.least[way], took)
	s.count++
	if s.count == period {
		s.bypass, s.count = s.least[0] > farFactor*s.least[1], 0
	}
}
