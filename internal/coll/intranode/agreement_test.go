package intranode

import (
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/settings"
)

// Starting again costs one round. The calls are in place, so that a rank which had folded anything in
// its first attempt would get a wrong result.
func TestRanksInDifferentModesAllStartAgain(t *testing.T) {
	const ranks = 3
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, ranks)
	for odd := range ranks {
		mixed := func(size int, usual []colltest.Memory, other colltest.Memory) colltest.Case {
			c := allreduce(size)
			for rank := range ranks {
				c.Memory = append(c.Memory, usual[rank%len(usual)])
			}
			c.Memory[odd], c.InPlace = other, true
			return c
		}
		heap := in(colltest.Heap)
		f.expect(mixed(4<<10, f.shared, colltest.Heap), Whole, 2)
		f.expect(mixed(24<<10, heap, f.shared[odd]), Sliced, 3)
		// With a device there is also a round for the proposals.
		f.expect(mixed(width, heap, gpu.Exportable), Whole, 3)
		f.expect(mixed(24<<10, heap, gpu.Exportable), Sliced, 4)
		f.expect(mixed(4<<10, f.shared, gpu.Exportable), Whole, 3)
	}
	f.expect(allreduce(4<<10, f.shared[0], colltest.Heap, gpu.Exportable), Whole, 3)
}

func TestAllRanksDeclineTogether(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, 3)
	for _, kind := range []coll.Kind{coll.Bcast, coll.Allgather, coll.Alltoallv, coll.Scan} {
		f.expect(colltest.Case{Kind: kind, Count: 10, Memory: in(colltest.Heap, gpu.Exportable, colltest.Heap)}, Declined, 2)
		f.expect(allreduce(width), Tiny, 1) // the ranks are still in step
	}
	f.expect(colltest.Case{Kind: coll.ReduceScatter, Count: 10, Memory: in(gpu.Exportable, gpu.Managed)}, Declined, 1) // the policy forbids kernels
}

func TestASettingThatNamesAScheduleLeavesTheBoardUnused(t *testing.T) {
	newFixture(t, 2, withAlgorithm(settings.Doubling)).expect(allreduce(width), Declined, 0)
}

func expectMismatch(t *testing.T, errs []error, text string) {
	t.Helper()
	colltest.AllAre(t, errs, fault.ErrMismatch)
	if !strings.Contains(errs[0].Error(), text) {
		t.Errorf("the error is %q, want it to contain %q", errs[0], text)
	}
}

func TestAMismatchIsFoundBeforeAnythingIsWritten(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	for text, theirs := range map[string]colltest.Case{
		"rank 1 passed 1 elements, rank 0 passed 100":     allreduce(width),
		"rank 1 passed 0 elements, rank 0 passed 100":     allreduce(0),
		"rank 1 passed 10000 elements, rank 0 passed 100": allreduce(10000 * width),
		"rank 1 passed 99 elements, rank 0 passed 100":    allreduce(99*width, gpu.Exportable),
		"rank 1 called scan, rank 0 called allreduce":     {Kind: coll.Scan, Count: 100},
		"rank 1 called barrier, rank 0 called allreduce":  {Kind: coll.Barrier},
	} {
		f, ours := newFixture(t, 2), allreduce(100*width)
		ourCalls, theirCalls := f.calls(ours), f.calls(theirs)
		expectMismatch(t, f.runAll([]*call.Call{ourCalls[0], theirCalls[1]}), text)
		ours.ExpectUnwritten(t, ourCalls)
		theirs.ExpectUnwritten(t, theirCalls)
	}
}

func TestPrivateLengthsThatDifferAreAMismatch(t *testing.T) {
	f := newFixture(t, 2)
	root, other := f.calls(colltest.Case{Kind: coll.Gatherv, Count: 3}), f.calls(colltest.Case{Kind: coll.Gatherv, Count: 4})
	expectMismatch(t, f.runAll([]*call.Call{root[0], other[1]}), "rank 1 passed 8 elements, rank 0 passed 6")
}

func TestPrivateLengthsOfSharedBlocksAreCompared(t *testing.T) {
	for _, kind := range []coll.Kind{coll.Gatherv, coll.Scatterv} {
		f := newFixture(t, 2, smallSizes)
		root := f.calls(colltest.Case{Kind: kind, Count: 300, Root: 0, Memory: f.shared})[0]
		other := f.calls(colltest.Case{Kind: coll.Gatherv, Count: 400, Memory: f.shared})[1]
		if kind == coll.Scatterv {
			other.Kind, other.Dst = kind, other.Src
			orFatal(t, other.Check(1, 2))
		}
		errs := f.runAll([]*call.Call{root, other})
		colltest.AllAre(t, errs, fault.ErrMismatch)
		if f.paths[0] != ZeroCopyBlocks {
			t.Errorf("%v took path %d", kind, f.paths[0])
		}
	}
}
