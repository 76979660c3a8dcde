package opencl

import (
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// copiesLimit bounds the device memory that stands in for the pinned operands of one call, whatever their length.
const copiesLimit = 16 << 20

// inReach calls queue for kernels on count elements of the operands, whose elements have the given sizes. If kernels cannot reach
// some, it does so piece by piece, with copies in device memory in their place. All sources of a piece are copied in before its
// kernels, and its destinations are copied out after them, so a destination may be a source.
func (s *stream) inReach(c *call, dstSize, srcSize int, dsts, srcs []driver.Addr, count int, queue func(dsts, srcs []driver.Addr, count int)) {
	d := s.device
	distantDsts, distantSrcs := d.countDistant(dsts), d.countDistant(srcs)
	if distantDsts+distantSrcs == 0 {
		queue(dsts, srcs, count)
		return
	}
	const multiple = 256 // of elements, so that every piece is as well aligned as the first
	perElement, padding := distantDsts*dstSize+distantSrcs*srcSize, (distantDsts+distantSrcs)*2*driver.Alignment
	piece := min(max((copiesLimit-padding)/perElement/multiple, 1)*multiple, count)
	// A copy is as far from a vector's boundary as its operand is, so that the kernel finds the same packets.
	room := func(size int) int { return (piece*size + 2*driver.Alignment - 1) / driver.Alignment * driver.Alignment }
	memory := s.reserve(c, &s.copies, distantDsts*room(dstSize)+distantSrcs*room(srcSize))
	for done := 0; done < count && c.err == nil; done += piece {
		n, next := min(piece, count-done), memory
		substitute := func(operands []driver.Addr, size int, isSource bool) {
			for i, addr := range operands {
				if d.kernelsReach(addr) {
					continue
				}
				operands[i], next = next+addr%kernelplan.VectorBytes, next+driver.Addr(room(size))
				if isSource {
					s.copy(c, operands[i], addr, n*size)
				}
			}
		}
		s.pieceDsts, s.pieceSrcs = kernelplan.Advance(s.pieceDsts, dsts, done*dstSize), kernelplan.Advance(s.pieceSrcs, srcs, done*srcSize)
		substitute(s.pieceSrcs, srcSize, true)
		substitute(s.pieceDsts, dstSize, false)
		queue(s.pieceDsts, s.pieceSrcs, n)
		for i, written := range s.pieceDsts {
			if dst := dsts[i] + driver.Addr(done*dstSize); dst != written {
				s.copy(c, dst, written, n*dstSize)
			}
		}
	}
}

// countDistant returns how many of the operands kernels cannot reach.
func (d *device) countDistant(operands []driver.Addr) (n int) {
	for _, addr := range operands {
		if !d.kernelsReach(addr) {
			n++
		}
	}
	return n
}
