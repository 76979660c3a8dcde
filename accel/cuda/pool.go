package cuda

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// Values of CUmemPool_attribute.
const (
	poolInternalDependencies = 3
	poolReleaseThreshold     = 4
	poolReserved             = 5
	poolUsed                 = 7
)

const (
	allocationPinned = 1 // a CUmemAllocationType
	locationDevice   = 1 // a CUmemLocationType
)

// location is a CUmemLocation.
type location struct{ kind, id uint32 }

// poolProps is a CUmemPoolProps.
type poolProps struct {
	allocation uint32
	_          uint32
	location   location
	_          [9]uint64
}

func (d *device) location() location { return location{locationDevice, uint32(d.info.Index)} }

func (d *device) createPool() error {
	c := begin(d.context)
	d.pool = c.create(cuMemPoolCreate, pin(c, &poolProps{allocation: allocationPinned, location: d.location()}))
	// By default the driver reuses memory that another stream has yet to free, by making this
	// stream wait for that one. If that one is blocked in Await, the wait may never end.
	d.setPoolAttribute(c, poolInternalDependencies, 0)
	return c.end()
}

// needPool fails the call on a device without one.
func (d *device) needPool(c *call) {
	if d.pool == 0 {
		c.fail(fmt.Errorf("stream-ordered memory on %s: %w", d.info.Name, driver.ErrUnsupported))
	}
}

func (d *device) setPoolAttribute(c *call, which, value uintptr) {
	c.out[1] = value
	c.do(cuMemPoolSetAttribute, d.pool, which, ref(&c.out[1]))
}

func (d *device) SetPoolLimit(bytes int64) error {
	c := begin(d.context)
	d.needPool(c)
	d.setPoolAttribute(c, poolReleaseThreshold, uintptr(max(bytes, 0)))
	return c.end()
}

func (d *device) TrimPool(keep int64) error {
	c := begin(d.context)
	d.needPool(c)
	c.do(cuMemPoolTrimTo, d.pool, uintptr(max(keep, 0)))
	return c.end()
}

func (d *device) PoolUsage() (used, reserved int64, err error) {
	c := begin(d.context)
	d.needPool(c)
	used, reserved = d.poolAttribute(c, poolUsed), d.poolAttribute(c, poolReserved)
	return used, reserved, c.end()
}

func (d *device) poolAttribute(c *call, which uintptr) int64 {
	if !c.do(cuMemPoolGetAttribute, d.pool, which, ref(&c.out[0])) {
		return 0
	}
	return int64(c.out[0])
}

func (s *stream) alloc(c *call, size int) driver.Addr {
	s.device.needPool(c)
	return driver.Addr(c.create(cuMemAllocFromPoolAsync, uintptr(size), s.device.pool, s.handle))
}

func (s *stream) Alloc(size int) (driver.Allocation, error) {
	if err := checkSize(size); err != nil {
		return driver.Allocation{}, err
	}
	c := begin(s.device.context)
	addr := s.alloc(c, size)
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: allocating %d bytes on a stream: %w", size, err)
	}
	return driver.Allocation{Addr: addr, Size: size, Kind: driver.DeviceMemory, Origin: driver.Pooled}, nil
}

func (s *stream) Free(b driver.Allocation) error {
	if b.Origin != driver.Pooled {
		return fmt.Errorf("cuda: the allocation at %#x is not from a pool", b.Addr)
	}
	s.frees.Store(true)
	return run(s.device.context, cuMemFreeAsync, uintptr(b.Addr), s.handle)
}
