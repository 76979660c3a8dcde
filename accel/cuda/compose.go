package cuda

import (
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// scratchLimit bounds the temporaries of one fold, whatever its length.
	scratchLimit = 32 << 20
	// pieceMultiple keeps every piece of a long fold as well aligned as the first.
	pieceMultiple = 256
)

// A composition is a fold with more operands than one launch takes.
//
// Each group of maxOperands sources is folded into a temporary partial result, and the
// temporaries are folded likewise, until one launch can take them all. Only that last launch
// writes destinations, after every source has been read, so any destination may be a source.
// Destinations that do not fit in it are copied from the first.
type composition struct {
	kernel     *fold.Kernel
	pass       fold.Pass
	dsts, srcs []driver.Addr // copies of the caller's
	count      int

	piece       int // elements folded at a time
	temporaries int
	scratch     driver.Addr // scratchBytes of device memory, set by the caller of run

	outs, ins []driver.Addr // the operands of the current piece
}

var compositions = sync.Pool{New: func() any { return new(composition) }}

func groups(operands int) int { return (operands + maxOperands - 1) / maxOperands }

func (p *composition) plan(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count, limit int) {
	p.kernel, p.pass, p.count, p.piece, p.temporaries = k, pass, count, count, 0
	p.dsts, p.srcs = append(p.dsts[:0], dsts...), append(p.srcs[:0], srcs...)
	if len(srcs) > maxOperands {
		p.temporaries = groups(len(srcs))
		multiples := min((count+pieceMultiple-1)/pieceMultiple, limit/(p.temporaries*k.PartialSize*pieceMultiple))
		p.piece = max(multiples, 1) * pieceMultiple
	}
}

func (p *composition) scratchBytes() int { return p.temporaries * p.piece * p.kernel.PartialSize }

func (p *composition) run(launch func(v variant, dsts, srcs []driver.Addr, count int)) {
	v := variantOf(p.kernel, p.pass)
	srcSize, dstSize := v.srcSize*v.scale, v.dstSize*v.scale
	for done := 0; done < p.count; done += p.piece {
		n := min(p.piece, p.count-done)
		pass := p.pass
		p.ins = advance(p.ins, p.srcs, done*srcSize)
		for len(p.ins) > maxOperands {
			level := variantOf(p.kernel, fold.Pass{FromPartial: pass.FromPartial, ToPartial: true})
			// Above the first level, temporary g is a source of this group or of an earlier one.
			for g := range groups(len(p.ins)) {
				p.outs = append(p.outs[:0], p.scratch+driver.Addr(g*p.piece*p.kernel.PartialSize))
				launch(level, p.outs, p.ins[g*maxOperands:min((g+1)*maxOperands, len(p.ins))], n)
				p.ins[g] = p.outs[0]
			}
			p.ins, pass.FromPartial = p.ins[:groups(len(p.ins))], true
		}
		p.outs = advance(p.outs, p.dsts, done*dstSize)
		first := min(len(p.outs), maxOperands)
		launch(variantOf(p.kernel, pass), p.outs[:first], p.ins, n)
		for rest := range slices.Chunk(p.outs[first:], maxOperands) {
			launch(copyBytes, rest, p.outs[:1], n*dstSize)
		}
	}
}

// advance returns the addresses offset bytes into the operands, reusing buf.
func advance(buf, operands []driver.Addr, offset int) []driver.Addr {
	buf = buf[:0]
	for _, addr := range operands {
		buf = append(buf, addr+driver.Addr(offset))
	}
	return buf
}
