package communicator

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload"
)

// Alloc returns size zeroed bytes of host memory, which the neighbours can map if there are any.
func (c *Comm) Alloc(size int) (offload.View, error) {
	if err := c.acquire(context.Background()); err != nil {
		return offload.View{}, err
	}
	defer c.release()
	if size == 0 {
		return offload.SharedView(nil, 0, offload.Shared{Release: func() error { return nil }}), nil
	}
	segment := c.env.Topology.Segment
	if segment == nil {
		b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		if err != nil {
			return offload.View{}, fmt.Errorf("mapping %d bytes: %w", size, err)
		}
		return offload.SharedView(b, size, offload.Shared{Release: func() error { return unix.Munmap(b) }}), nil
	}
	b, extent, err := segment.Alloc(size)
	if err != nil {
		return offload.View{}, err
	}
	return offload.SharedView(b, size, offload.Shared{
		Segment: segment.ID(), Offset: extent.Offset, Size: extent.Size,
		Release: func() error { return segment.Free(b, extent) },
	}), nil
}
