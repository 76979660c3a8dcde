package cuda

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	allocationPinned   = 1   // a CUmemAllocationType
	locationDevice     = 1   // a CUmemLocationType
	accessReadWrite    = 0x3 // a CUmemAccess_flags, and a CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS
	granularityMinimum = 0   // a CUmemAllocationGranularity_flags
)

// location is a CUmemLocation.
type location struct{ kind, id uint32 }

// allocationProps is a CUmemAllocationProp.
type allocationProps struct {
	allocation uint32
	_          uint32
	location   location
	_          [2]uint64
}

// accessDesc is a CUmemAccessDesc.
type accessDesc struct {
	location location
	flags    uint32
}

func (d *device) location() location { return location{locationDevice, uint32(d.info.Index)} }

func (d *device) allocationProps(c *call) uintptr {
	return pin(c, &allocationProps{allocation: allocationPinned, location: d.location()})
}

// mappedSize rounds a size up to what cuMemMap takes.
func (d *device) mappedSize(c *call, size int) uintptr {
	step := max(c.create(cuMemGetAllocationGranularity, d.allocationProps(c), granularityMinimum), 1)
	return (uintptr(size) + step - 1) / step * step
}

// AllocUnshared maps memory with cuMemMap.
func (d *device) AllocUnshared(size int) (driver.Allocation, error) {
	if err := checkSize(size); err != nil {
		return driver.Allocation{}, err
	}
	c := begin(d.context)
	mapped := d.mappedSize(c, size)
	memory := c.create(cuMemCreate, mapped, d.allocationProps(c), 0)
	created := c.err == nil
	addr := c.create(cuMemAddressReserve, mapped, 0, 0, 0)
	if c.do(cuMemMap, addr, mapped, 0, memory, 0) && !c.do(cuMemSetAccess, addr, mapped, pin(c, &accessDesc{d.location(), accessReadWrite}), 1) {
		c.cleanup(cuMemUnmap, addr, mapped)
	}
	if c.err != nil && addr != 0 {
		c.cleanup(cuMemAddressFree, addr, mapped)
	}
	if created {
		c.cleanup(cuMemRelease, memory) // it lasts as long as it is mapped
	}
	if err := c.end(); err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: mapping %d bytes: %w", size, err)
	}
	return driver.Allocation{Addr: driver.Addr(addr), Size: size, Kind: driver.DeviceMemory, Origin: driver.Unshared}, nil
}

func (d *device) unmap(c *call, b driver.Allocation) {
	mapped := d.mappedSize(c, b.Size)
	c.do(cuMemUnmap, uintptr(b.Addr), mapped)
	c.do(cuMemAddressFree, uintptr(b.Addr), mapped)
}
