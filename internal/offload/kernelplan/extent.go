package kernelplan

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// VectorBytes is the size of the widest load or store.
const VectorBytes = 16

// An Extent says how some of a kernel's elements are cut up. They are Head loose ones, then the packets, which are
// aligned in every operand, and then the other loose ones. A thread folds one packet, or one loose element, at a time.
type Extent struct{ Head, Packets, Loose uint64 }

// Threads returns how many threads can work on the elements.
func (e Extent) Threads() uint64 { return e.Packets + e.Loose }

// Lanes returns how many of the kernel's elements make a packet, or 0 if it has no packets. For a built-in operator they fill
// a vector of the wider of source and destination.
func (v Variant) Lanes() int {
	if v.Program != nil {
		return LanesOf(v.Program)
	}
	return VectorBytes / max(v.SrcSize, v.DstSize)
}

// LanesOf returns the fewest elements of a defined operator that make whole vectors, or 0 if those are too many.
func LanesOf(p *ir.Program) int {
	// A packet of several elements may take this many bytes and steps, each of which costs registers or compile time.
	const maxBytes, maxSteps = 64, 2048
	lanes := VectorBytes >> bits.TrailingZeros(uint(p.Size|VectorBytes))
	if lanes > 1 && (lanes*p.Size > maxBytes || lanes*len(p.Steps) > maxSteps) {
		return 0
	}
	return lanes
}

// Cut cuts up some of the caller's elements of the sources, whose results start the destinations. There are
// packets only if one head brings every operand to a packet's boundary.
func (v Variant) Cut(dsts, srcs []driver.Addr, elements driver.Part) (e Extent) {
	first, n, lanes := uint64(elements.First*v.Scale), uint64(elements.Count*v.Scale), uint64(v.Lanes())
	srcSize, dstSize := uint64(v.SrcSize), uint64(v.DstSize)
	srcBoundary, dstBoundary := min(lanes*srcSize, VectorBytes), min(lanes*dstSize, VectorBytes)
	for head := range min(lanes, n) {
		if offset := (first + head) * srcSize; aligned(srcs[:1], offset, srcBoundary) {
			if aligned(srcs, offset, srcBoundary) && aligned(dsts, head*dstSize, dstBoundary) {
				e.Head, e.Packets = head, (n-head)/lanes
			}
			break
		}
	}
	e.Loose = n - e.Packets*lanes
	return e
}

// ExtentWords is how many words of a row precede its addresses.
const ExtentWords = 3

// AppendRow appends the description of a fold of count of the caller's elements, for a kernel that does several. It is the Extent,
// and then the addresses of the sources and of the destinations.
func (v Variant) AppendRow(words []uint64, dsts, srcs []driver.Addr, count int) ([]uint64, Extent) {
	e := v.Cut(dsts, srcs, driver.Part{Count: count})
	words = append(words, e.Head, e.Packets, e.Loose)
	for _, operands := range [...][]driver.Addr{srcs, dsts} {
		for _, addr := range operands {
			words = append(words, uint64(addr))
		}
	}
	return words, e
}

// CutTerms cuts up the terms of an exact sum.
func CutTerms(a *driver.Accumulation) Extent {
	width, operands := a.Terms.Width(), [...]driver.Addr{a.X, a.Y}
	v := Variant{SrcSize: width, DstSize: width, Scale: 1}
	return v.Cut(nil, operands[:a.Terms.Operands()], driver.Part{Count: a.Count})
}

// aligned reports whether offset bytes into each operand is a multiple of a power of two.
func aligned(operands []driver.Addr, offset, multiple uint64) bool {
	var bits uint64
	for _, addr := range operands {
		bits |= uint64(addr) + offset
	}
	return bits&(multiple-1) == 0
}

// Advance returns the addresses offset bytes into the operands, reusing buf.
func Advance(buf, operands []driver.Addr, offset int) []driver.Addr {
	buf = buf[:0]
	for _, addr := range operands {
		buf = append(buf, addr+driver.Addr(offset))
	}
	return buf
}
