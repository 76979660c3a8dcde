package intranode

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

func allreduce(bytes int, memory ...colltest.Memory) colltest.Case {
	return colltest.Case{Kind: coll.Allreduce, Count: bytes / width, Memory: memory}
}

func TestSizeChoosesTheHostPath(t *testing.T) {
	f := newFixture(t, 4)
	f.expect(allreduce(width), Tiny, 1)
	f.expect(allreduce(2<<10), Tiny, 1)
	f.expect(allreduce(2<<10+width), Whole, 1)
	f.expect(allreduce(16<<10-width), Whole, 1)
	f.expect(allreduce(16<<10), Sliced, 2)
	f.expect(allreduce(4<<10-width, f.shared...), Whole, 1)
	f.expect(allreduce(4<<10, f.shared...), ZeroCopy, 2)
	f.expect(colltest.Case{Kind: coll.Reduce, Count: 1 << 10, Root: 1, Memory: f.shared}, ZeroCopy, 2)

	pair := newFixture(t, 2)
	pair.expect(allreduce(128<<10-width, pair.shared...), Sliced, 2)
	pair.expect(allreduce(128<<10, pair.shared...), ZeroCopy, 2)
}

func TestAnOpenDeviceKeepsTinyCallsTiny(t *testing.T) {
	colltest.OpenGPU(t, 0)
	f := newFixture(t, 2)
	f.policy = colltest.Policy(settings.Auto)
	f.expect(allreduce(2<<10), Tiny, 1)
}

func TestPullTakesOneRoundForEachChunk(t *testing.T) {
	f := newFixture(t, 3, smallSizes)
	f.expect(colltest.Case{Kind: coll.Bcast, Count: 3 * 256 / width}, Pull, 3)
	f.expect(colltest.Case{Kind: coll.Alltoall, Count: 16}, Pull, 1)
	f.expect(colltest.Case{Kind: coll.Allgatherv, Count: 1}, Pull, 1)
	f.expect(colltest.Case{Kind: coll.Alltoallv, Count: 1}, Pull, 2) // one is for the private lengths
}

func TestShortSourcesOfEveryCollectiveAreTiny(t *testing.T) {
	f := newFixture(t, 3)
	for _, c := range everyKind(3, maxTiny/width/3)[1:] { // a barrier has no source
		if c.Kind.Shape().Lengths == coll.Equal {
			f.expect(c, Tiny, 1)
		}
	}
	f.expect(colltest.Case{Kind: coll.Alltoall, Count: maxTiny/width/3 + 1}, Pull, 1)
}

func TestTwoRanksExchangeTheirBlocksInThePairBuffer(t *testing.T) {
	f := newFixture(t, 2)
	f.expect(colltest.Case{Kind: coll.Allgather, Count: 192 << 10 / width}, Exchange, 3)
	f.expect(colltest.Case{Kind: coll.Alltoall, Count: 1000, InPlace: true}, Exchange, 1)
	f.expect(colltest.Case{Kind: coll.Alltoallv, Count: 100}, Exchange, 2)
	f.expect(colltest.Case{Kind: coll.ReduceScatter, Count: 1000}, Pull, 1)
	if !f.slotsAreUnused() {
		t.Error("the operands went through the slots")
	}
}

func TestTwoRanksTakeAResultAndGiveAContributionInOnePass(t *testing.T) {
	const chunks, slice = 5, 64 << 10
	for _, inPlace := range []bool{false, true} {
		f := newFixture(t, 2)
		f.expect(colltest.Case{Kind: coll.Allreduce, Count: chunks * 2 * slice / width, InPlace: inPlace}, Sliced, chunks+1)
		// The first two contributions have no result to go with, and the last two results have no contribution.
		for rank, r := range f.runners {
			if want := (chunks - 2) * slice; r.refilled != want {
				t.Errorf("rank %d has refilled %d bytes, want %d", rank, r.refilled, want)
			}
		}
	}
}

func TestTwoRanksPassOnlyALongSourceInWholeSlots(t *testing.T) {
	f := newFixture(t, 2)
	for kind, path := range map[coll.Kind]Path{coll.Bcast: Pull, coll.Reduce: Whole} {
		f.expect(colltest.Case{Kind: kind, Count: 128 << 10 / width}, path, 2)
		f.expect(colltest.Case{Kind: kind, Count: 256 << 10 / width}, path, 2)
	}
}

func TestTwoRanksShareTheArithmeticOfAReduceOnlyForAUsersOperator(t *testing.T) {
	own, err := fold.Resolve[int32](fold.Func("first", func(dst, x, _ []int32) { copy(dst, x) }))
	orFatal(t, err)
	f := newFixture(t, 2)
	for kernel, want := range map[*fold.Kernel]Path{colltest.Sum: Whole, own: Sliced} {
		calls := f.calls(colltest.Case{Kind: coll.Reduce, Count: 1 << 20 / width})
		for rank, c := range calls {
			c.Kernel = kernel
			orFatal(t, c.Check(rank, 2))
		}
		colltest.AllAre(t, f.runAll(calls), nil)
		if f.paths[0] != want {
			t.Errorf("%s took path %d, want %d", kernel.Name, f.paths[0], want)
		}
	}
}

func TestSharedBlocksAreAccessedWhereTheyAre(t *testing.T) {
	const count = 64 << 10 / width
	f := newFixture(t, 3)
	for _, kind := range []coll.Kind{coll.Bcast, coll.Gather, coll.Scatter, coll.Allgather, coll.Allgatherv, coll.Alltoall, coll.Alltoallv, coll.ReduceScatter, coll.Scan} {
		f.expect(colltest.Case{Kind: kind, Count: count, Memory: f.shared}, ZeroCopyBlocks, 2)
	}
	f.expect(colltest.Case{Kind: coll.Allgather, Count: 32<<10/width - 1, Memory: f.shared}, Pull, 1)
	for _, kind := range []coll.Kind{coll.Alltoall, coll.Scan} { // a rank would overwrite what another has yet to read
		if c := (colltest.Case{Kind: kind, Count: count, Memory: f.shared, InPlace: true}); f.run(c).path != Pull {
			t.Errorf("%v took path %d", c, f.paths[0])
		}
	}
}

func TestTwoRanksFarApartDoNotReadEachOthersSources(t *testing.T) {
	const count = 128 << 10 / width
	f := newFixture(t, 2)
	for kind, paths := range map[coll.Kind][2]Path{
		coll.Allreduce: {ZeroCopy, Sliced}, coll.Reduce: {ZeroCopy, Whole}, coll.ReduceScatter: {ZeroCopyBlocks, Pull},
		coll.Bcast: {ZeroCopyBlocks, ZeroCopyBlocks}, coll.Allgather: {ZeroCopyBlocks, ZeroCopyBlocks},
	} {
		for i, far := range []bool{false, true} {
			f.setFar(far)
			if c := (colltest.Case{Kind: kind, Count: count, Memory: f.shared}); f.run(c).path != paths[i] {
				t.Errorf("%v took path %d with far = %v, want %d", c, f.paths[0], far, paths[i])
			}
		}
	}
}

func TestOnlyBlocksForAFarRankArePushedPastTheCache(t *testing.T) {
	const block = 128 << 10
	for far, want := range map[bool]int{false: 0, true: block} {
		f := newFixture(t, 2)
		f.setFar(far)
		f.expect(colltest.Case{Kind: coll.Allgather, Count: block / width, Memory: f.shared}, ZeroCopyBlocks, 2)
		for rank, r := range f.runners {
			if r.bypassed != want {
				t.Errorf("with far = %v, rank %d pushed %d bytes past the cache, want %d", far, rank, r.bypassed, want)
			}
		}
	}
}

func TestOnlyOneWayChunksOfTwoFarRanksBypassTheCache(t *testing.T) {
	r := newFixture(t, 2).runners[0]
	for _, c := range []struct {
		far, oneWay bool
		bytes       int
		want        stores
	}{
		{true, true, 4 << 10, pastCache}, {true, true, 4<<10 - 1, overShared}, {false, true, 64 << 10, overShared}, {true, false, 64 << 10, overOwn},
	} {
		r.distance.far = c.far
		if got := r.layoutFor(c.bytes, c.oneWay).stores; got != c.want {
			t.Errorf("%+v: the stores are %d", c, got)
		}
	}
}

func TestCrowdedRanksTakeFewerRounds(t *testing.T) {
	for crowded, rounds := range map[bool]int{false: 4, true: 1} {
		f := newFixture(t, 3, func(cfg *Config) { cfg.Crowded = crowded })
		f.expect(colltest.Case{Kind: coll.Bcast, Count: 256 << 10 / width}, Pull, rounds)
	}
}

// slotsAreUnused reports whether nothing has ever been written to the body of a slot, apart from the
// bytes beside its flag.
func (f *fixture) slotsAreUnused() bool {
	for rank, r := range f.runners {
		for _, s := range []*shmem.Slot{r.board.Slots()[rank], r.board.NextSlot()} {
			body := unsafe.Slice((*byte)(s.Body()), r.board.SlotSize())[besideFlag:]
			if bytes.Count(body, []byte{0}) != len(body) {
				return false
			}
		}
	}
	return true
}

func TestZeroCopyPutsNoPayloadOnTheBoard(t *testing.T) {
	f := newFixture(t, 3)
	f.expect(allreduce(80<<10, f.shared...), ZeroCopy, 2)
	if !f.slotsAreUnused() {
		t.Error("shared operands went through the slots")
	}
	f.expect(allreduce(4<<10), Whole, 1)
	if f.slotsAreUnused() {
		t.Error("the test does not see operands that do go through the slots")
	}
}

// A rank's slice is one and a half of the buffers, and the last rank's is empty.
func TestABoundPlanKeepsThePiecesOfItsLists(t *testing.T) {
	for _, bound := range []bool{false, true} {
		f := newFixture(t, 3, smallSizes, func(cfg *Config) { cfg.Windows = NewWindows(cfg.Segment) })
		for _, r := range f.runners {
			r.bound = bound
			t.Cleanup(func() { colltest.AllAre(t, []error{r.cfg.Windows.Close()}, nil) })
		}
		c := colltest.Case{Kind: coll.Allreduce, Count: 3 * 42, Buffers: 3, Memory: f.shared}
		f.expect(c, ZeroCopy, 2) // what is kept of these operands must not be used for the next
		calls := f.calls(c)
		colltest.AllAre(t, f.runAll(calls), nil)
		c.ExpectResults(t, calls)
		p := &f.runners[0].pieces
		if !bound {
			if len(p.counts) > 0 {
				t.Error("a call that is not bound has kept its pieces")
			}
			continue
		}
		if want := []int{42, 22}; !slices.Equal(p.counts, want) || p.srcs[1].Size() != 64*width {
			t.Fatalf("rank 0 has kept pieces of %v elements, want %v", p.counts, want)
		}
		p.counts[1]--
		colltest.AllAre(t, f.runAll(calls), nil)
		if p.counts[1] != 21 {
			t.Error("the second run has found its pieces again")
		}
	}
}

func TestTwoRanksUseThePairBuffer(t *testing.T) {
	f := newFixture(t, 2)
	f.expect(allreduce(4<<10), Whole, 1)
	f.expect(allreduce(32<<10), Sliced, 2)
	if !f.slotsAreUnused() {
		t.Error("the operands went through the slots")
	}
}

// firstStore starts a call of two ranks, and stops it when rank 0 first accesses its destination
// at or after the offset from, which is a multiple of the page size.
func (f *fixture) firstStore(kind coll.Kind, root, from, size int, operands []offload.View) (a foldtest.Access) {
	errStopped := errors.New("stopped")
	colltest.AllAre(f.t, colltest.Each(2, func(rank int) error {
		v := operands[rank].Range(0, size)
		c := &call.Call{Kind: kind, Type: colltest.Sum.Type, Root: root, Src: v, Dst: v}
		if kind.Shape().Folds {
			c.Kernel = colltest.Sum
		}
		run := func() {
			if err := c.Check(rank, 2); err != nil {
				f.t.Error(err)
			}
			_ = f.runRank(rank, c) // rank 0 never returns, and rank 1 may or may not be stopped
		}
		if rank == 1 {
			run()
			return nil
		}
		a = foldtest.FirstAccess(size, func(p unsafe.Pointer) {
			c.Dst = offload.HostView(p, size)
			if from > 0 {
				if err := unix.Mprotect(c.Dst.Bytes()[:from], unix.PROT_READ|unix.PROT_WRITE); err != nil {
					f.t.Error(err)
				}
			}
			if shared, _ := v.Shared(); shared != nil {
				c.Dst = offload.SharedView(c.Dst.Bytes(), size, *shared)
			}
			run()
		})
		_ = f.comms[0].Fail(errStopped)
		return nil
	}), nil)
	return a
}

func TestLargeResultsBypassTheCache(t *testing.T) {
	const large = 8 << 20
	if fold.Active() == fold.None {
		t.Skip("needs non-temporal stores")
	}
	heap := []offload.View{offload.BytesView(make([]byte, large)), offload.BytesView(make([]byte, large))}
	for _, c := range []struct {
		function, algorithm string
		kind                coll.Kind
		root                int
		slice               int // the slice of the destination whose first store is examined
	}{
		{"whole", settings.Whole, coll.Allreduce, 0, 0},
		{"sliced", settings.Auto, coll.Allreduce, 0, 0},
		{"sliced", settings.Auto, coll.Allreduce, 0, 1},
		{"whole", settings.Auto, coll.Reduce, 0, 0},
		{"sliced", settings.Sliced, coll.Reduce, 0, 0},
		{"sliced", settings.Sliced, coll.Reduce, 0, 1},
		{"zeroCopy", settings.Auto, coll.Reduce, 0, 0},
		{"pull", settings.Auto, coll.Bcast, 1, 0},
		{"pull", settings.Auto, coll.Scan, 0, 0},
	} {
		for _, size := range []int{large - 64, large} {
			f, operands := newFixture(t, 2, withAlgorithm(c.algorithm)), heap
			if c.function == "zeroCopy" {
				operands = []offload.View{f.shared[0].Alloc(t, size), f.shared[1].Alloc(t, size)}
			}
			a := f.firstStore(c.kind, c.root, c.slice*f.runners[0].limits.slice, size, operands)
			if a.Stack != nil && a.Line == "" {
				t.Skip("the sources cannot be read")
			}
			if !a.In("(*Runner)."+c.function) || a.NonTemporal() != (size == large) {
				t.Errorf("%v of %d bytes by %s stores slice %d by %q in %v", c.kind, size, c.function, c.slice, a.Line, a.Stack)
			}
		}
	}
}
