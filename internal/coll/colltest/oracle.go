package colltest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// Width is the size of an element, which is always an int32.
const Width = 4

// Sum is the operator of all collectives that fold.
var Sum, _ = fold.Lookup(fold.Int32, fold.Sum)

// unwritten is the byte that a destination holds before a call.
const unwritten = 0xa5

// Case describes one collective call of all ranks.
type Case struct {
	Kind coll.Kind
	// Count is the number of elements in a block. Where lengths vary, a block has none, that many, or
	// twice that many.
	Count, Root int
	// InPlace passes the source as the destination too. The two must be equally long.
	InPlace bool
	// Memory says where the operands are. The ranks take its entries in turn, and the default is Heap.
	Memory []Memory
	// Buffers, unless it is 0, makes an allreduce a fused one of so many equally long buffers.
	Buffers int
}

func (c Case) String() string {
	return fmt.Sprintf("%v of %d elements (root %d, in place %v)", c.Kind, c.Count, c.Root, c.InPlace)
}

// length returns the number of elements that one rank contributes to the result of another.
func (c Case) length(from, to int) int {
	s, n := c.Kind.Shape(), 1
	if s.Lengths == coll.Equal {
		return c.Count
	}
	if s.DstCut {
		n += from
	}
	if s.SrcCut {
		n += 2 * to
	}
	return n % 3 * c.Count
}

// appendSum appends the sum of the blocks that the ranks from first to end-1 have for another rank.
func (c Case) appendSum(b []byte, first, end, to int) []byte {
	if !c.Kind.Shape().SrcCut {
		to = 0
	}
	for i := range c.length(first, to) {
		sum := 0
		for from := first; from < end; from++ {
			sum += (from+1)*1_000_003 + to*10_007 + i*(2*from+1)
		}
		b = binary.NativeEndian.AppendUint32(b, uint32(sum))
	}
	return b
}

func (c Case) source(rank, size int) (b []byte) {
	for to := range size {
		if to == 0 || c.Kind.Shape().SrcCut {
			b = c.appendSum(b, rank, rank+1, to)
		}
	}
	return b
}

func (c Case) result(rank, size int) (b []byte) {
	s := c.Kind.Shape()
	first, end := s.Sources(rank, size, c.Root)
	if s.Folds && first < end {
		return c.appendSum(nil, first, end, rank)
	}
	for from := first; from < end; from++ {
		b = c.appendSum(b, from, from+1, rank)
	}
	return b
}

// Calls returns the checked call of each rank, with operands of its own.
func (c Case) Calls(t testing.TB, size int) []*call.Call {
	t.Helper()
	calls := make([]*call.Call, size)
	for rank := range calls {
		calls[rank] = &call.Call{Kind: c.Kind, Root: c.Root}
		if c.Kind != coll.Barrier {
			c.setOperands(t, calls[rank], rank, size)
		}
		must(t, calls[rank].Check(rank, size))
	}
	return calls
}

func (c Case) setOperands(t testing.TB, args *call.Call, rank, size int) {
	s, memory := c.Kind.Shape(), Memory(Heap)
	if len(c.Memory) > 0 {
		memory = c.Memory[rank%len(c.Memory)]
	}
	holding := func(contents []byte) offload.View {
		v := memory.Alloc(t, len(contents))
		must(t, offload.Copy(v, offload.BytesView(contents)))
		return v
	}
	args.Type, args.Src = Sum.Type, holding(c.source(rank, size))
	args.Dst = args.Src
	if !c.InPlace {
		args.Dst = holding(bytes.Repeat([]byte{unwritten}, len(c.result(rank, size))))
	}
	if s.Folds {
		args.Kernel = Sum
	}
	if c.Buffers > 0 {
		buffers := func(v offload.View) (all []offload.View) {
			for part := range slices.Chunk(v.Bytes(), v.Size()/c.Buffers) {
				all = append(all, holding(part))
			}
			return all
		}
		srcs := buffers(args.Src)
		dsts := srcs
		if !c.InPlace {
			dsts = buffers(args.Dst)
		}
		args.Variant = call.Fused
		must(t, args.Fuse(dsts, srcs))
	}
	if s.Lengths != coll.Equal {
		args.Counts = new(call.Counts)
		for peer := range size {
			args.Counts.Src = append(args.Counts.Src, c.length(rank, peer))
			args.Counts.Dst = append(args.Counts.Dst, c.length(peer, rank))
		}
	}
}

// ExpectResults fails the test unless every destination holds its result, and every source that is
// not also a destination is unchanged.
func (c Case) ExpectResults(t testing.TB, calls []*call.Call) {
	t.Helper()
	for rank, args := range calls {
		c.expect(t, rank, "destination", args.Dst, c.result(rank, len(calls)))
		if !args.InPlace {
			c.expect(t, rank, "source", args.Src, c.source(rank, len(calls)))
		}
	}
}

// ExpectUnwritten fails the test unless all operands are as Calls made them.
func (c Case) ExpectUnwritten(t testing.TB, calls []*call.Call) {
	t.Helper()
	for rank, args := range calls {
		c.expect(t, rank, "source", args.Src, c.source(rank, len(calls)))
		if !args.InPlace {
			c.expect(t, rank, "destination", args.Dst, bytes.Repeat([]byte{unwritten}, args.Dst.Size()))
		}
	}
}

func (c Case) expect(t testing.TB, rank int, name string, v offload.View, want []byte) {
	t.Helper()
	got := make([]byte, v.Size())
	must(t, offload.Copy(offload.BytesView(got), v))
	if len(got) == 0 || bytes.Equal(got, want) { // Check drops an operand that the rank does not use
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	t.Fatalf("%v: the %s of rank %d is wrong from element %d of %d on", c, name, rank, at/Width, len(want)/Width)
}
