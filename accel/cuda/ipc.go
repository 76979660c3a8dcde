package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const lazyEnablePeerAccess = 0x1 // a CUipcMem_flags

func (d *device) Reach(peer driver.Device) bool {
	p, ok := peer.(*device)
	if !ok {
		return false
	}
	if p.context == d.context {
		return true
	}
	if can, known := d.reached.Load(p); known {
		return can.(bool)
	}
	c := begin(d.context)
	can := c.create(cuDeviceCanAccessPeer, d.handle, p.handle) != 0
	if can {
		if r := c.try(cuCtxEnablePeerAccess, p.context, 0); r != peerAccessAlreadyEnabled {
			c.check(cuCtxEnablePeerAccess, r)
		}
	}
	if c.end() != nil {
		return false
	}
	d.reached.Store(p, can)
	return can
}

func (d *device) Export(b driver.Allocation) (driver.Handle, error) {
	if b.Kind != driver.DeviceMemory || b.Origin != driver.Allocated {
		return driver.Handle{}, fmt.Errorf("cuda: exporting %#x, which is no plain device allocation: %w", b.Addr, driver.ErrUnsupported)
	}
	var h driver.Handle
	c := begin(d.context)
	c.do(cuIpcGetMemHandle, pin(c, &h), uintptr(b.Addr))
	err := c.end()
	if isResult(err, invalidValue) {
		// As for memory of another context.
		err = fmt.Errorf("%w: %w", err, driver.ErrUnsupported)
	}
	if err != nil {
		return driver.Handle{}, fmt.Errorf("cuda: exporting %#x: %w", b.Addr, err)
	}
	return h, nil
}

func (d *device) Import(h driver.Handle, size int) (driver.Allocation, error) {
	if err := checkSize(size); err != nil {
		return driver.Allocation{}, err
	}
	c := begin(d.context)
	b := driver.Allocation{Addr: c.openHandle(h), Size: size, Kind: driver.DeviceMemory, Origin: driver.Imported}
	if c.err == nil {
		c.inspect(b.Addr, pointerRangeStart, pointerRangeSize)
		if mapped := int(c.out[0] + c.out[1] - uintptr(b.Addr)); mapped < size {
			c.fail(fmt.Errorf("the handle's allocation has only %d bytes", mapped))
		}
		if c.err != nil {
			c.cleanup(cuIpcCloseMemHandle, uintptr(b.Addr))
		}
	}
	err := c.end()
	if isResult(err, invalidDevice) || isResult(err, invalidContext) || isResult(err, tooManyPeers) {
		// The exporter's GPU is hidden from this process, the exporter is this process, or this GPU has
		// all the peers that it can have. Our own GPU is still there.
		err = fmt.Errorf("%s: %w", err.Error(), driver.ErrUnsupported)
	}
	if err != nil {
		return driver.Allocation{}, fmt.Errorf("cuda: importing %d bytes: %w", size, err)
	}
	registered.add(d, b)
	return b, nil
}

// openHandle calls cuIpcOpenMemHandle, which takes the 64-byte handle by value. On arm64
// that is a pointer to a copy. On amd64 the handle goes on the stack, where the arguments
// after the sixth do, and the flags move up into its register.
func (c *call) openHandle(h driver.Handle) driver.Addr {
	if runtime.GOARCH == "arm64" {
		return driver.Addr(c.create(cuIpcOpenMemHandle, pin(c, &h), lazyEnablePeerAccess))
	}
	args := []uintptr{lazyEnablePeerAccess, 0, 0, 0, 0}
	for i := 0; i < len(h); i += 8 {
		args = append(args, uintptr(binary.LittleEndian.Uint64(h[i:])))
	}
	return driver.Addr(c.create(cuIpcOpenMemHandle, args...))
}

func isResult(err error, r result) bool {
	e, ok := errors.AsType[*callError](err)
	return ok && e.result == r
}
