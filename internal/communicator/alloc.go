package communicator

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/limits"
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
		b, err := mapPrivate(size, limits.OwnCgroups().Memory())
		if err != nil {
			return offload.View{}, err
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

// mapPrivate maps memory that no neighbour can. Under a limit it takes the pages at once, since the kernel
// would kill a process that touched too many of them later.
func mapPrivate(size int, memory limits.Memory) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes: %w", size, limits.Explain(err))
	}
	if !memory.Limited() {
		return b, nil
	}
	if err := memory.Touch(b); err != nil {
		return nil, errors.Join(fmt.Errorf("reserving %d bytes: %w", size, err), unix.Munmap(b))
	}
	return b, nil
}
