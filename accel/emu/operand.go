package emu

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// An operand is a range that queued work will touch. It remembers which allocation the
// address meant when the work was queued, since addresses are reused.
type operand struct {
	allocation  *allocation
	addr        driver.Addr
	size, align int
	write       bool
	kind        driver.Kind // 0 for any
}

func locate(addr driver.Addr, size, align int) operand {
	return operand{allocation: space.inSlot(addr), addr: addr, size: size, align: align}
}

func (o operand) written() operand {
	o.write = true
	return o
}

func (o operand) ofKind(kind driver.Kind) operand {
	o.kind = kind
	return o
}

// resolve returns the operand's bytes if d may use them now. Call it inside withAccess.
func (o operand) resolve(d *device) ([]byte, error) {
	b := o.allocation
	if b == nil {
		return nil, o.fault(errIllegalAddress, "is neither device memory nor pinned")
	}
	switch {
	case b.freed.Load():
		return nil, o.fault(errIllegalAddress, "is freed")
	case b.orphaned():
		return nil, o.fault(errIllegalAddress, "is imported, and its owner has released it")
	case !b.holds(o.addr, o.size):
		return nil, o.fault(errIllegalAddress, fmt.Sprintf("leaves the allocation of %d bytes at %#x", b.Size, b.Addr))
	case d.foreign(b) && (!d.peers[b.device.index].Load() || b.Origin == driver.Unshared):
		return nil, o.fault(errIllegalAddress, fmt.Sprintf("is on device %d, which is out of reach", b.device.index))
	case o.kind == driver.PinnedMemory && b.Kind != o.kind:
		return nil, o.fault(errWrongMemory, "is not pinned")
	case o.kind == driver.ManagedMemory && b.Kind != o.kind:
		return nil, o.fault(errWrongMemory, "is not managed")
	case o.addr%driver.Addr(o.align) != 0:
		return nil, o.fault(errMisaligned, fmt.Sprintf("is not aligned to %d", o.align))
	case o.write && b.readOnly:
		return nil, o.fault(errReadOnly, "is pinned read-only")
	}
	return b.bytes[o.addr-b.Addr:][:o.size], nil
}

func (o operand) fault(name error, why string) error {
	return fmt.Errorf("the range of %d bytes at %#x %s: %w", o.size, o.addr, why, name)
}

// touch runs work on the bytes of the operands. It checks them again afterwards, to
// catch an allocation that was freed meanwhile.
func (d *device) touch(operands []operand, work func(bytes [][]byte) error) error {
	bytes := make([][]byte, len(operands))
	resolve := func() (err error) {
		for i, o := range operands {
			if bytes[i], err = o.resolve(d); err != nil {
				return err
			}
		}
		return nil
	}
	return withAccess(func() error {
		if err := resolve(); err != nil {
			return err
		}
		if err := work(bytes); err != nil {
			return err
		}
		for _, o := range operands {
			d.count(o)
		}
		return resolve()
	})
}
