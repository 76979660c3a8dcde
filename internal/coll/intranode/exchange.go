package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Invariant: the operands are in host memory, and a chunk fits in the board's PairBuffer.

// exchange carries out an allgather or an all-to-all of two ranks, whose longest block has so many bytes. A rank
// takes each chunk out of the pair's buffer, and puts its own next chunk there in the same pass.
// Cost: one round for each chunk of the longest block.
func (r *Runner) exchange(ctx context.Context, c *call.Call, longest int) (Path, error) {
	b, other, step := r.board, 1-r.rank, r.limits.exchange
	srcFor := func(reader int) []byte { return blockOf(c, c.Src, c.SrcBlock, reader) }
	dstFrom := func(writer int) []byte { return blockOf(c, c.Dst, c.DstBlock, writer) }
	chunk := func(block []byte, at int) []byte { return block[min(at, len(block)):min(at+step, len(block))] }
	out, in, ownSrc, ownDst := srcFor(other), dstFrom(other), srcFor(r.rank), dstFrom(r.rank)
	if unsafe.SliceData(ownSrc) == unsafe.SliceData(ownDst) {
		ownSrc, ownDst = nil, nil
	}
	bypass := c.Dst.Size() >= fold.BypassFrom && !c.InPlace

	shmem.Refill(unsafe.Slice((*byte)(b.PairBuffer()), step), chunk(out, 0))
	for at := 0; at < longest; at += step {
		if agreed, err := r.chunkRound(ctx, c, at, step); !agreed {
			return Exchange.interrupted(err)
		}
		shmem.CopyOut(chunk(ownDst, at), chunk(ownSrc, at), bypass)
		buffer, taken, given := unsafe.Slice((*byte)(b.PairBuffer()), step), chunk(in, at), chunk(out, at+step)
		both := min(len(taken), len(given))
		shmem.Exchange(taken[:both], buffer[:both], given[:both], bypass)
		shmem.CopyOut(taken[both:], buffer[both:], bypass)
		shmem.Refill(buffer[both:], given[both:])
	}
	return Exchange, nil
}

// blockOf returns the bytes of an operand that are for, or from, a member.
func blockOf(c *call.Call, v offload.View, find func(member int) (first, count int), member int) []byte {
	if v.Size() == 0 {
		return nil
	}
	first, count := find(member)
	return v.Bytes()[first*c.Type.Size:][:count*c.Type.Size]
}
