package kernelplan

import (
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// ScratchLimit bounds the temporaries of one fold, whatever its length.
	ScratchLimit = 32 << 20
	// pieceMultiple keeps every piece of a long fold as well aligned as the first.
	pieceMultiple = 256
)

// A Composition is a fold with more operands than one launch takes. One goroutine at a time may use it.
//
// Each group of driver.MaxOperands sources is folded into a temporary partial result. That is a power of two, so
// each full group is a subtree of the reduction. The temporaries are folded likewise, until
// one launch can take them all. Only that last launch
// writes destinations, after every source has been read, so any destination may be a source.
// Destinations that do not fit in it are copied from the first.
type Composition struct {
	kernel     *fold.Kernel
	pass       fold.Pass
	dsts, srcs []driver.Addr // copies of the caller's
	count      int

	piece       int // elements folded at a time
	temporaries int

	outs, ins []driver.Addr // the operands of the current piece
}

func groups(operands int) int { return (operands + driver.MaxOperands - 1) / driver.MaxOperands }

// Plan replaces what p describes.
func (p *Composition) Plan(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) {
	p.plan(k, pass, dsts, srcs, count, ScratchLimit)
}

func (p *Composition) plan(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count, limit int) {
	p.kernel, p.pass, p.count, p.piece, p.temporaries = k, pass, count, count, 0
	p.dsts, p.srcs = append(p.dsts[:0], dsts...), append(p.srcs[:0], srcs...)
	if len(srcs) > driver.MaxOperands {
		p.temporaries = groups(len(srcs))
		multiples := min((count+pieceMultiple-1)/pieceMultiple, limit/(p.temporaries*k.PartialSize*pieceMultiple))
		p.piece = max(multiples, 1) * pieceMultiple
	}
}

// ScratchBytes returns how much device memory the temporaries take.
func (p *Composition) ScratchBytes() int { return p.temporaries * p.piece * p.kernel.PartialSize }

// Run calls launch for each kernel in turn, with at most driver.MaxOperands sources and as many destinations.
func (p *Composition) Run(scratch driver.Addr, launch func(v Variant, dsts, srcs []driver.Addr, count int)) {
	v := VariantOf(p.kernel, p.pass)
	srcSize, dstSize := v.SrcSize*v.Scale, v.DstSize*v.Scale
	for done := 0; done < p.count; done += p.piece {
		n := min(p.piece, p.count-done)
		pass := p.pass
		p.ins = Advance(p.ins, p.srcs, done*srcSize)
		for len(p.ins) > driver.MaxOperands {
			level := VariantOf(p.kernel, fold.Pass{FromPartial: pass.FromPartial, ToPartial: true})
			// Above the first level, temporary g is a source of this group or of an earlier one.
			for g := range groups(len(p.ins)) {
				p.outs = append(p.outs[:0], scratch+driver.Addr(g*p.piece*p.kernel.PartialSize))
				launch(level, p.outs, p.ins[g*driver.MaxOperands:min((g+1)*driver.MaxOperands, len(p.ins))], n)
				p.ins[g] = p.outs[0]
			}
			p.ins, pass.FromPartial = p.ins[:groups(len(p.ins))], true
		}
		p.outs = Advance(p.outs, p.dsts, done*dstSize)
		first := min(len(p.outs), driver.MaxOperands)
		launch(VariantOf(p.kernel, pass), p.outs[:first], p.ins, n)
		for rest := range slices.Chunk(p.outs[first:], driver.MaxOperands) {
			launch(CopyBytes, rest, p.outs[:1], n*dstSize)
		}
	}
}
