package exact

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

const (
	BlockTerms   = blockTerms
	SkippedTerms = skippedTerms
)

var HasFMA, MaxPasses = hasFMA, maxPasses

// AddAndCount is Add, and returns its effort.
func (s *Sum) AddAndCount(level simd.Level, t Terms, x, y unsafe.Pointer, n int) (passes, singly int) {
	e := s.add(level, t, x, y, n)
	return e.passes, e.singly
}
