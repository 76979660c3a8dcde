package offload

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// ScratchKind selects one of the scratch buffers that a SyncStream keeps for its callers.
type ScratchKind int

// The scratch buffers.
const (
	PinnedScratch ScratchKind = iota // pinned host memory
	DeviceScratch                    // device memory that can be exported to other processes
	scratchKinds
)

// minScratch is the smallest scratch buffer. It is quick to pin, and large enough that most
// buffers never have to grow.
const minScratch = 256 << 10

// Scratch returns size bytes of the stream's scratch buffer of the given kind. The caller may use
// them until it asks for that kind again or releases the stream.
func (s *SyncStream) Scratch(kind ScratchKind, size int) (View, error) {
	if old := s.scratch[kind]; size > old.size {
		memory := driver.PinnedMemory
		if kind == DeviceScratch {
			memory = driver.DeviceMemory
		}
		step := max(minScratch, 1<<bits.Len(uint(size))/8)
		v, err := s.device.alloc(memory, max((size+step-1)/step*step, 2*old.size))
		if err != nil {
			return View{}, err
		}
		s.counters.staging.Add(int64(v.size))
		// The old buffer is kept until the stream closes. Releasing it now could wait for all the
		// device's streams, and one of them may be waiting for the caller.
		s.outgrown = append(s.outgrown, old)
		s.scratch[kind] = v
	}
	return s.scratch[kind].Range(0, size), nil
}
