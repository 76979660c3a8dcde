// Package ptx generates NVIDIA's virtual assembly for defined operators.
//
// A module has the two entries that each built-in operator has, takes the same argument, and
// cuts the work up in the same way: kernels/src/fold.cuh explains packets and loose elements.
// It keeps no state, so everything here may run concurrently.
package ptx

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// The entries of a module.
const (
	FewSources  = "fold_few" // one or two
	ManySources = "fold_many"
)

// Generator implements ir.Generator for compute capability 7.5 and later.
type Generator struct {
	Threads     int // in a block
	MaxOperands int // a power of two
	Args        Layout
}

// Layout has the size of the kernels' argument, and the offsets of its fields.
type Layout struct {
	Size                  uintptr
	Verdict               uintptr // the address of a guard's verdict, or 0
	Head, Packets, Loose  uintptr // 64 bits each
	Sources, Destinations uintptr // 32 bits each
	Src, Dst              uintptr // arrays of addresses
}

// Generate returns the text of a module.
func (g Generator) Generate(p *ir.Program) string {
	var text strings.Builder
	text.WriteString(".version 7.0\n.target sm_75\n.address_size 64\n")
	lanes := kernelplan.LanesOf(p)
	for _, name := range []string{FewSources, ManySources} {
		k := kernel{Generator: g, program: p, many: name == ManySources}
		k.walk(lanes)
		fmt.Fprintf(&text, "\n.visible .entry %s(.param .align 8 .b8 args[%d])\n.maxntid %d, 1, 1\n{\n%s%s}\n",
			name, g.Args.Size, g.Threads, k.declarations(), k.body.String())
	}
	return text.String()
}

// A kernel is one entry while it is being written.
type kernel struct {
	Generator
	writer
	program               *ir.Program
	many                  bool
	sources, destinations register
}

// walk has each thread take packets, and then loose elements, a grid apart.
func (k *kernel) walk(lanes int) {
	field := func(b bank, offset uintptr) register {
		return k.make(b, "ld.param."+b.bits(), address{"args", int(offset)})
	}
	special := func(name register) register { return k.make(word, "mov.u32", name) }
	k.obey(field(wide, k.Args.Verdict))
	head, packets, loose := field(wide, k.Args.Head), field(wide, k.Args.Packets), field(wide, k.Args.Loose)
	k.sources, k.destinations = field(word, k.Args.Sources), field(word, k.Args.Destinations)
	threads := special("%ntid.x")
	stride := k.make(wide, "mul.wide.u32", special("%nctaid.x"), threads)
	i := k.make(wide, "mad.wide.u32", special("%ctaid.x"), threads, k.make(wide, "cvt.u64.u32", special("%tid.x")))

	if lanes > 0 {
		k.while("u64", i, packets, stride, func() {
			k.fold(k.newPiece(k.make(wide, "mad.lo.u64", i, number(lanes), head), lanes, kernelplan.VectorBytes))
		})
		k.do("sub.u64", i, i, packets)
	}
	k.while("u64", i, loose, stride, func() {
		inTail := k.make(wide, "mad.lo.u64", packets, number(lanes), i)
		element := k.make(wide, "selp.b64", i, inTail, k.make(flag, "setp.lt.u64", i, head))
		k.fold(k.newPiece(element, 1, k.program.Align))
	})
	k.do("ret")
}

// obey ends the thread if there is a verdict, and it lacks Work of kernels/src/guard.cuh.
func (k *kernel) obey(verdict register) {
	const work = 1 << 14
	begin := k.newLabel()
	k.branch(k.make(flag, "setp.eq.u64", verdict, number(0)), begin)
	works := k.make(word, "and.b32", k.make(word, "ld.global.u32", address{verdict, 0}), number(work))
	k.branch(k.make(flag, "setp.ne.u32", works, number(0)), begin)
	k.do("ret")
	k.place(begin)
}

// fold reads a piece of every source before it writes any destination, and no other thread
// touches that piece. So a destination may be a source.
func (k *kernel) fold(p piece) {
	var result []register
	if k.many {
		result = k.tree(p)
	} else {
		result = k.pair(p)
	}
	i := k.make(word, "mov.u32", number(0))
	k.while("u32", i, k.destinations, number(1), func() { k.store(p, k.locate(p, k.Args.Dst, i), result) })
}

func (k *kernel) pair(p piece) []register {
	source := func(i int) []register { return k.load(p, k.locate(p, k.Args.Src, k.make(word, "mov.u32", number(i)))) }
	x, done := source(0), k.newLabel()
	k.branch(k.make(flag, "setp.lt.u32", k.sources, number(2)), done)
	k.assign(x, k.combine(p, x, source(1)))
	k.place(done)
	return x
}

// tree keeps a stack of complete subtrees, one for each bit of the number of sources read so
// far. A new source merges with as many as adding one to that number carries through, and the
// last source with all. The operator's code is there once, however many sources there are.
func (k *kernel) tree(p piece) []register {
	stack := make([][]register, bits.Len(uint(k.MaxOperands-1))+1) // the top is the current subtree
	for level := range stack {
		stack[level] = k.zeros(p.words())
	}
	i := k.make(word, "mov.u32", number(0))
	k.while("u32", i, k.sources, number(1), func() {
		for level := len(stack) - 1; level > 0; level-- {
			k.assign(stack[level], stack[level-1])
		}
		k.assign(stack[0], k.load(p, k.locate(p, k.Args.Src, i)))

		next := k.make(word, "add.u32", i, number(1))
		carried := k.make(word, "and.b32", i, k.make(word, "not.b32", next))
		merges := k.make(word, "popc.b32", k.make(word, "selp.b32", i, carried, k.make(flag, "setp.eq.u32", next, k.sources)))
		k.while("u32", k.make(word, "mov.u32", number(0)), merges, number(1), func() {
			k.assign(stack[0], k.combine(p, stack[1], stack[0]))
			for level := 1; level < len(stack)-1; level++ {
				k.assign(stack[level], stack[level+1])
			}
		})
	})
	return stack[0]
}
