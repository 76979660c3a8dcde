package e2e

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func optIn(t *testing.T, variable string) {
	if os.Getenv(variable) == "" || runtime.GOOS != "linux" {
		t.Skip("runs on Linux if " + variable + " is set")
	}
}

// A network is a way to connect ranks.
type network struct {
	name      string
	transport string
	hostOf    func(rank, ranks int) int // nil for one host
}

var networks = []network{
	{"shm", "shm", nil},
	{"tcp", "tcp", nil},
	{"blocks", "auto", func(rank, ranks int) int { return rank / max(ranks/8, 2) }},
	{"in turn", "auto", func(rank, _ int) int { return rank % 3 }},
}

func (n network) job(ranks int, algorithm string) ranktest.Job {
	j := ranktest.Job{Ranks: ranks, Config: comm.Config{Transport: n.transport, Algorithm: algorithm}}
	if n.hostOf != nil {
		j.Adjust = func(rank int, cfg *ranktest.Rank) { cfg.Host = strconv.Itoa(n.hostOf(rank, ranks)) }
	}
	return j
}

// withData yields the collectives that have operands.
func withData(yield func(coll.Kind) bool) {
	for k := coll.Allreduce; k <= coll.Exscan && yield(k); {
		k++
	}
}

// A step is one call of a collective, on all ranks.
type step struct {
	kind        coll.Kind
	op          reduce.Op
	ranks, root int
	count       int // elements of a block, or of the longest
	inPlace     bool
}

func (s step) String() string {
	return fmt.Sprintf("%v (%v) of %d elements on %d ranks, root %d, in place %t", s.kind, s.op, s.count, s.ranks, s.root, s.inPlace)
}

// length returns how many elements go from one rank to another. Where lengths vary, some are
// zero.
func (s step) length(from, to int) int {
	var key int
	switch sh := s.kind.Shape(); {
	case sh.Lengths == coll.Equal:
		return s.count
	case !sh.SrcCut:
		key = from
	case !sh.DstCut:
		key = to
	case s.inPlace:
		key = from + to
	default:
		key = from + 3*to
	}
	return s.count * ((2*key + 4) % 5) / 4
}

// counts returns the lengths of a rank's blocks, or nil for an operand that it does not use.
func (s step) counts(rank int) (dst, src []int) {
	sh := s.kind.Shape()
	for peer := range s.ranks {
		if sh.Gets(rank, s.root) && (sh.DstCut || peer == s.root) {
			dst = append(dst, s.length(peer, rank))
		}
		if sh.Gives(rank, s.root) && (sh.SrcCut || peer == s.root) {
			src = append(src, s.length(rank, peer))
		}
	}
	return dst, src
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// operands returns a rank's buffers, from alloc.
func operands[T any](s step, rank int, alloc func(n int) []T) (dst, src []T) {
	dstCounts, srcCounts := s.counts(rank)
	if !s.inPlace && s.kind != coll.Bcast || dstCounts == nil || srcCounts == nil {
		if dstCounts != nil {
			dst = alloc(sum(dstCounts))
		}
		if srcCounts != nil {
			src = alloc(sum(srcCounts))
		}
		return dst, src
	}
	whole := alloc(max(sum(dstCounts), sum(srcCounts)))
	switch sh := s.kind.Shape(); {
	case sh.SrcCut && !sh.DstCut:
		return whole[sum(srcCounts[:rank]):][:srcCounts[rank]], whole
	case sh.DstCut && !sh.SrcCut:
		return whole, whole[sum(dstCounts[:rank]):][:dstCounts[rank]]
	}
	return whole, whole
}

// call makes one rank's call.
func call[T any](ctx context.Context, c *comm.Comm, s step, into, from []T) error {
	dst, src := accel.Host(into), accel.Host(from)
	dstCounts, srcCounts := s.counts(c.Rank())
	switch s.kind {
	case coll.Allreduce:
		return collective.Allreduce(ctx, c, dst, src, s.op)
	case coll.Reduce:
		return collective.Reduce(ctx, c, dst, src, s.op, s.root)
	case coll.Bcast:
		return collective.Bcast(ctx, c, dst, s.root)
	case coll.Gather:
		return collective.Gather(ctx, c, dst, src, s.root)
	case coll.Gatherv:
		return collective.Gatherv(ctx, c, dst, src, dstCounts, s.root)
	case coll.Scatter:
		return collective.Scatter(ctx, c, dst, src, s.root)
	case coll.Scatterv:
		return collective.Scatterv(ctx, c, dst, src, srcCounts, s.root)
	case coll.Allgather:
		return collective.Allgather(ctx, c, dst, src)
	case coll.Allgatherv:
		return collective.Allgatherv(ctx, c, dst, src, dstCounts)
	case coll.Alltoall:
		return collective.Alltoall(ctx, c, dst, src)
	case coll.Alltoallv:
		return collective.Alltoallv(ctx, c, dst, src, dstCounts, srcCounts)
	case coll.ReduceScatter:
		return collective.ReduceScatter(ctx, c, dst, src, s.op)
	case coll.ReduceScatterv:
		return collective.ReduceScatterv(ctx, c, dst, src, srcCounts, s.op)
	case coll.Scan:
		return collective.Scan(ctx, c, dst, src, s.op)
	case coll.Exscan:
		return collective.Exscan(ctx, c, dst, src, s.op)
	}
	return fmt.Errorf("no call for %v", s.kind)
}
