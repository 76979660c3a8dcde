package kernelplan

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
)

// A Move is a driver.Move as kernels take it. Its operands are consecutive addresses from First on: the sources, and then
// the destinations. Its bytes are Head loose ones, then units that are aligned in every operand, and then the other loose ones.
type Move struct {
	Units                 uint64
	First                 uint16
	Sources, Destinations uint8
	Unit, Head, Loose     uint8
}

// MoveOf cuts a move up into the widest units in which all its operands are aligned alike.
func MoveOf(m driver.Move, first int, operands []driver.Addr) Move {
	differences := uint64(VectorBytes)
	for _, addr := range operands {
		differences |= uint64(addr ^ operands[0])
	}
	unit, size := uint64(1)<<bits.TrailingZeros64(differences), uint64(m.Size)
	head := min(-uint64(operands[0])%unit, size)
	units := (size - head) / unit
	return Move{
		Units: units, First: uint16(first), Sources: uint8(m.Srcs), Destinations: uint8(m.Dsts),
		Unit: uint8(unit), Head: uint8(head), Loose: uint8(size - units*unit),
	}
}

// A Box is a driver.Box as kernels take it. It is rows of Row units, to which its addresses and strides are all aligned. Its
// blocks of threads end before EndBlock, where those of the next box begin.
type Box struct {
	Dst, Src        driver.Addr
	Row             uint64
	EndBlock        uint32
	Unit, AxisCount uint16
	Axes            [driver.MaxBoxAxes]strided.Axis
}

// SetBoxes describes boxes, each in the widest units to which it is aligned, and returns the blocks of all. blocksFor
// says how many blocks copy so many units.
func SetBoxes(described []Box, boxes []driver.Box, blocksFor func(units uint64) uint64) (blocks uint64) {
	for i, b := range boxes {
		offsets := VectorBytes | uint64(b.Dst|b.Src) | uint64(b.Row)
		for _, axis := range b.Axes {
			offsets |= uint64(axis.Dst | axis.Src)
		}
		unit := uint64(1) << bits.TrailingZeros64(offsets)
		blocks += blocksFor(uint64(b.Bytes()) / unit)
		described[i] = Box{Dst: b.Dst, Src: b.Src, Row: uint64(b.Row) / unit, EndBlock: uint32(blocks), Unit: uint16(unit)}
		described[i].AxisCount = uint16(copy(described[i].Axes[:], b.Axes))
	}
	return blocks
}
