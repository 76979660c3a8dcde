package fold

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

const (
	// slotBytes is the size of a tile's partial results, unless one element is larger or
	// definedTile rounds it up. The slots of a deep tree still fit the first-level cache.
	slotBytes = 4 << 10
	// definedTile divides the elements in a tile of a defined operator. They then fill its vectors,
	// and are enough to share the cost of interpreting it.
	definedTile = 32
	// stackScratch is the most scratch memory that is taken from the stack.
	stackScratch = 512
)

var scratchPool = sync.Pool{New: func() any { return new([]uint64) }}

// A call is one fold in progress. A fold that no single assembly routine can do is done one tile
// at a time: a run of elements small enough for the cache. Each tile goes through the whole tree,
// with partial results in scratch slots, so each operand is still read from memory only once.
//
// Only the root of the tree writes to a destination, after all other reads of
// the tile: that is what lets any destination be any source.
type call struct {
	k                *Kernel
	pass             Pass
	level            Level
	srcSize, dstSize int // of one item

	leaves, inner simd.Routine // from sources and from slots to a slot, or zero
	finish        simd.Routine // from a slot to the destinations, or zero
	bypass        bool
	scratch       unsafe.Pointer
	slotSize      int
	at, n         int // the tile is elements [at, at+n)
}

// vectors are the operands of a call. They are passed beside it because escape
// analysis, which does not tell fields apart, would move both slices to the heap.
type vectors struct{ dsts, srcs []unsafe.Pointer }

// inTiles folds the elements [lo, hi), which must not be empty. If vector is set they are whole
// granules, and assembly does the steps that it can.
func (c *call) inTiles(v *vectors, lo, hi int, vector bool) {
	k, p := c.k, c.pass
	c.leaves, c.inner, c.finish = 0, 0, 0
	if vector {
		c.leaves = k.routines.of(p.FromPartial, true)
		c.inner = k.routines.of(true, true)
		c.finish = k.routines.of(true, p.ToPartial)
	}
	step := hi - lo
	if step*k.PartialSize > slotBytes {
		step = min(step, k.tileLength())
	}
	c.bypass = p.Bypass && c.level != None && step*c.dstSize >= 4*cacheLine
	c.slotSize = step * k.PartialSize

	switch need := c.slots(len(v.srcs)) * c.slotSize; {
	case need == 0:
		c.eachTile(v, lo, hi, step, nil)
	case need <= stackScratch && k.Code < User: // a user's function might let it escape
		c.withStack(v, lo, hi, step)
	default:
		words := scratchPool.Get().(*[]uint64)
		if 8*len(*words) < need {
			*words = make([]uint64, max(need, 4*slotBytes)/8+1)
		}
		c.eachTile(v, lo, hi, step, unsafe.Pointer(&(*words)[0]))
		scratchPool.Put(words)
	}
}

// tileLength returns the number of elements in a full tile.
func (k *Kernel) tileLength() int {
	n := max(1, slotBytes/k.PartialSize)
	if k.Code == Defined {
		return (n + definedTile - 1) / definedTile * definedTile
	}
	return n
}

// withStack is not inlined, so that other paths do not pay for its frame.
//
//go:noinline
func (c *call) withStack(v *vectors, lo, hi, step int) {
	var words [stackScratch / 8]uint64
	c.eachTile(v, lo, hi, step, onStack(unsafe.Pointer(&words)))
}

// slots returns how many slots a tile needs at once.
func (c *call) slots(sources int) int {
	height := bits.Len(uint(sources))
	switch {
	case c.widens() || c.leaves != 0:
		return height
	case sources <= 2 && c.rootInDst():
		return 0
	default:
		return max(1, height-1)
	}
}

func (c *call) widens() bool  { return c.k.widen != nil && !c.pass.FromPartial }
func (c *call) narrows() bool { return c.k.narrow != nil && !c.pass.ToPartial }

// rootInDst reports whether the root of the tree is formed in the first
// destination, and not in a slot.
func (c *call) rootInDst() bool { return c.finish == 0 && !c.bypass && !c.narrows() }

func (c *call) slot(i int) unsafe.Pointer { return unsafe.Add(c.scratch, i*c.slotSize) }

func (c *call) dst(v *vectors, i int) unsafe.Pointer { return unsafe.Add(v.dsts[i], c.at*c.dstSize) }

func (c *call) eachTile(v *vectors, lo, hi, step int, scratch unsafe.Pointer) {
	c.scratch = scratch
	for c.at = lo; c.at < hi; c.at += step {
		c.n = min(step, hi-c.at)
		root := scratch
		if c.rootInDst() {
			root = c.dst(v, 0)
		}
		x := c.subtree(root, v.srcs, 0)
		if len(v.srcs) == 1 && c.k.normalize != nil {
			c.k.normalize(root, x, x, c.n)
		} else if x != root {
			Copy(root, x, c.n*c.k.PartialSize, false)
		}
		c.writeResults(v, root)
	}
	c.scratch = nil
}

// subtree reduces the tile of srcs to partial results, using the slots from free upwards. It
// returns their address: out, or the source itself if there is only one.
func (c *call) subtree(out unsafe.Pointer, srcs []unsafe.Pointer, free int) unsafe.Pointer {
	switch {
	case c.isPartial(srcs):
		return unsafe.Add(srcs[0], c.at*c.srcSize)
	case c.leaves != 0 && len(srcs) <= simd.MaxSources:
		args := simd.Job{Dsts: []unsafe.Pointer{out}, Srcs: srcs, SrcOffset: c.at * c.srcSize}
		args.Run(c.level, c.leaves, c.n*c.srcSize)
	case len(srcs) == 1:
		c.k.widen(out, unsafe.Add(srcs[0], c.at*c.srcSize), c.n)
	default:
		// Pairing adjacent sources leaves the largest complete tree on the left.
		split := 1 << (bits.Len(uint(len(srcs)-1)) - 1)
		x, y := c.operand(srcs[:split], free), c.operand(srcs[split:], free+1)
		if c.inner == 0 {
			c.k.combine(out, x, y, c.n)
			break
		}
		args := simd.Job{Dsts: []unsafe.Pointer{out}, Srcs: []unsafe.Pointer{x, y}}
		args.Run(c.level, c.inner, c.n*c.k.PartialSize)
	}
	return out
}

// operand reduces srcs into slot i and returns its address. If srcs is already a partial result
// it returns that, and slot i need not exist.
func (c *call) operand(srcs []unsafe.Pointer, i int) unsafe.Pointer {
	if c.isPartial(srcs) {
		return unsafe.Add(srcs[0], c.at*c.srcSize)
	}
	return c.subtree(c.slot(i), srcs, i)
}

// isPartial reports whether srcs is a single source that can be used as a partial result without
// conversion.
func (c *call) isPartial(srcs []unsafe.Pointer) bool { return len(srcs) == 1 && !c.widens() }

// writeResults finishes the partial results at root, which it may overwrite, and
// writes them to every destination.
func (c *call) writeResults(v *vectors, root unsafe.Pointer) {
	if c.finish != 0 {
		args := simd.Job{Dsts: v.dsts, Srcs: []unsafe.Pointer{root}, DstOffset: c.at * c.dstSize, Bypass: c.bypass}
		args.Ranks, args.Factor = c.k.Divisor(c.pass), c.k.Factor
		args.Run(c.level, c.finish, c.n*c.k.PartialSize)
		return
	}
	if c.k.divide != nil && !c.pass.ToPartial {
		c.k.divide(root, c.n, c.pass.Ranks)
	}
	if c.narrows() {
		c.k.narrow(c.dst(v, 0), root, c.n)
		root = c.dst(v, 0)
	}
	for i := range v.dsts {
		if dst := c.dst(v, i); dst != root {
			copyAt(c.level, dst, root, c.n*c.dstSize, c.bypass)
		}
	}
}
