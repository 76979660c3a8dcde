package driver

import (
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/exact"
)

const (
	// SumSize is the size of an exact.Sum.
	SumSize = int(unsafe.Sizeof(exact.Sum{}))
	// SumAlignment is what a device needs of its address.
	SumAlignment = 16
	// AccumulateStateSize is the size of the State of an Accumulation.
	AccumulateStateSize = 2048
)

// Accumulation describes an exact sum on a device. Its value is what exact.Sum.Add gives on the host.
type Accumulation struct {
	Terms exact.Terms
	X, Y  Addr // aligned as their elements; Y is ignored unless the terms are products, and may overlap X
	Count int  // at least 1
	Sum   Addr // gets an exact.Sum, whatever it held; it overlaps no other operand
	// State is AccumulateStateSize bytes of the device's own DeviceMemory, aligned as Sum is. They are zeros
	// before and after the kernel, and no other kernel uses them meanwhile.
	State Addr
}

// Check returns an error for an accumulation that a device must not be given.
func (a *Accumulation) Check() error {
	const maxCount = 1 << 56
	switch width := Addr(a.Terms.Width()); {
	case a.Terms >= exact.Kinds || a.Count < 1 || a.Count > maxCount:
		return fmt.Errorf("an exact sum of %d terms of kind %d", a.Count, a.Terms)
	case a.X%width != 0 || a.Terms.Operands() == 2 && a.Y%width != 0 || (a.Sum|a.State)%SumAlignment != 0:
		return fmt.Errorf("an operand of an exact sum of %v is not aligned", a.Terms)
	}
	return nil
}
