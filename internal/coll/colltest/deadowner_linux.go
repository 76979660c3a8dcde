package colltest

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// WithDeadOwner returns segments for some members, and memory for each. That of the last lies in the range
// of local rank 0, which holds no lock and therefore counts as dead.
func WithDeadOwner(t *testing.T, members int) (segments []*shmem.Segment, memory []Memory) {
	file, err := shmem.Create(members + 1)
	must(t, err)
	defer file.Close()
	for member := range members {
		fd, err := unix.Dup(int(file.Fd()))
		must(t, err)
		s, err := shmem.Open(os.NewFile(uintptr(fd), "segment"), member+1, members+1, shmem.WorldSlotSize)
		must(t, err)
		t.Cleanup(func() { s.Close() })
		segments, memory = append(segments, s), append(memory, Shared(s))
	}
	// The ranges of local ranks are equally far apart, so two of them tell where that of rank 0 is.
	first, _ := memory[0].Alloc(t, 1).Shared()
	second, _ := memory[1].Alloc(t, 1).Shared()
	next, last := shmem.Extent{Offset: 2*first.Offset - second.Offset, Size: 1 << 20}, segments[members-1]
	mappings := last.NewMappings()
	t.Cleanup(mappings.Close)
	memory[members-1] = func(size int) (offload.View, error) {
		next.Offset += next.Size
		b, err := mappings.Map(next)
		return offload.SharedView(b, size, offload.Shared{Segment: last.ID(), Offset: next.Offset, Size: next.Size, Release: func() error { return nil }}), err
	}
	return segments, memory
}
