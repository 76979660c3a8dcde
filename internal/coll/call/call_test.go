package call

import (
	"errors"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// All calls are made by rank 1 of 3.
const rank, size = 1, 3

var (
	sum, _      = fold.Lookup(fold.Int32, fold.Sum)
	maximum, _  = fold.Lookup(fold.Int32, fold.Max)
	floatSum, _ = fold.Lookup(fold.Float32, fold.Sum)

	memory = offload.BytesView(make([]byte, 400))
)

// at returns the elements of memory from first to end-1.
func at(first, end int) offload.View { return memory.Range(4*first, 4*(end-first)) }

func newCall(kind coll.Kind, dst, src offload.View) Call {
	c := Call{Kind: kind, Type: sum.Type, Dst: dst, Src: src}
	if kind.Shape().Folds {
		c.Kernel = sum
	}
	return c
}

func withRoot(c Call, root int) Call {
	c.Root = root
	return c
}

func withKernel(c Call, k *fold.Kernel) Call {
	c.Type, c.Kernel = k.Type, k
	return c
}

// allgatherv returns a call that gathers 6 elements, of which 2 are this rank's.
func allgatherv(counts ...int) Call {
	c := newCall(coll.Allgatherv, at(0, 6), at(50, 52))
	c.Counts = &Counts{Dst: counts}
	return c
}

func TestCheckFillsInWhatFollowsFromTheArguments(t *testing.T) {
	var none offload.View
	a, b := at(0, 6), at(50, 56)
	for name, test := range map[string]struct {
		call     Call
		dst, src offload.View
		count    int
		inPlace  bool
	}{
		"two buffers":                     {newCall(coll.Allreduce, a, b), a, b, 6, false},
		"one buffer":                      {newCall(coll.Allreduce, a, a), a, a, 6, true},
		"only the root gets a result":     {newCall(coll.Reduce, a, b), none, b, 6, false},
		"only the root has a source":      {newCall(coll.Bcast, a, a), a, none, 6, false},
		"the root's buffer is only read":  {withRoot(newCall(coll.Bcast, a, a), rank), none, a, 6, false},
		"a block for each rank":           {newCall(coll.Alltoall, a, b), a, b, 2, false},
		"the source is the rank's block":  {newCall(coll.Allgather, a, a), a, at(2, 4), 2, true},
		"the result is the rank's block":  {newCall(coll.ReduceScatter, a, a), at(2, 4), a, 2, true},
		"lengths that all the ranks know": {allgatherv(1, 2, 3), a, at(50, 52), 6, false},
	} {
		c := test.call
		if err := c.Check(rank, size); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if c.Dst != test.dst || c.Src != test.src || c.Count != test.count || c.InPlace != test.inPlace {
			t.Errorf("%s: the checked call is %+v", name, c)
		}
	}
}

func TestTheFastCheckTakesExactlyTheBlocksThatAreRight(t *testing.T) {
	for _, kind := range []coll.Kind{coll.Allgather, coll.Alltoall, coll.ReduceScatter} {
		for dst := range 10 {
			for src := range 10 {
				fast := newCall(kind, at(0, dst), at(50, 50+src))
				full := fast
				taken, err := fast.takeEqualBlocks(kind.Shape(), size), full.checkBlocks(kind.Shape(), rank, size, true, true, false)
				if taken != (err == nil) || taken && fast.Count != full.Count {
					t.Errorf("%v from %d to %d elements: the fast check gives %v and %d, and the full one %v and %d", kind, src, dst, taken, fast.Count, err, full.Count)
				}
			}
		}
	}
}

func TestCheckRefusesBadArguments(t *testing.T) {
	for text, c := range map[string]Call{
		"root 3 is not one of the ranks 0 to 2":    withRoot(newCall(coll.Bcast, at(0, 1), at(0, 1)), 3),
		"root -1 is not one of the ranks":          withRoot(newCall(coll.Bcast, at(0, 1), at(0, 1)), -1),
		"dst has 5 elements and src has 6":         newCall(coll.Allreduce, at(0, 5), at(50, 56)),
		"dst and src overlap in part":              newCall(coll.Allreduce, at(0, 6), at(5, 11)),
		"pass the same buffer twice":               newCall(coll.Allgather, at(0, 6), at(0, 2)),
		"src has 7 elements, which is no multiple": newCall(coll.Alltoall, at(0, 7), at(50, 57)),
		"block has 2 in one and 3 in the other":    newCall(coll.Allgather, at(0, 6), at(50, 53)),
		"there are 2 counts for dst, and 3 ranks":  allgatherv(4, 2),
		"the count of rank 2 for dst is -1":        allgatherv(5, 2, -1),
		"add up to 5, and it has 6 elements":       allgatherv(1, 2, 2),
		"add up to more than its 6 elements":       allgatherv(1, 2, 4),
	} {
		if err := c.Check(rank, size); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, want it to contain %q", err, text)
		}
	}
}

func TestMismatchNamesTheFirstArgumentThatDiffers(t *testing.T) {
	reduce, shorter := newCall(coll.Reduce, at(0, 6), at(0, 6)), newCall(coll.Reduce, at(0, 5), at(0, 5))
	for text, calls := range map[string][2]Call{
		"rank 2 called barrier, rank 1 called reduce":     {reduce, {Kind: coll.Barrier}},
		"rank 2 passed type float32, rank 1 passed int32": {reduce, withKernel(shorter, floatSum)},
		"rank 2 passed 5 elements, rank 1 passed 6":       {reduce, withKernel(shorter, maximum)},
		"rank 2 passed operator Max, rank 1 passed Sum":   {reduce, withRoot(withKernel(reduce, maximum), 2)},
		"rank 2 passed root 2, rank 1 passed 0":           {reduce, withRoot(reduce, 2)},
		"rank 2 passed counts (checksum ":                 {allgatherv(1, 2, 3), allgatherv(3, 2, 1)},
	} {
		mine, theirs := &calls[0], &calls[1]
		if err := errors.Join(mine.Check(rank, size), theirs.Check(rank, size)); err != nil {
			t.Fatal(err)
		}
		if mine.Signature == theirs.Signature {
			t.Errorf("%s: the signatures are equal", text)
		}
		err := mine.Mismatch(1, 2, &theirs.Signature)
		if !errors.Is(err, fault.ErrMismatch) || !strings.HasPrefix(err.Error(), text) {
			t.Errorf("the error is %q, want it to begin with %q", err, text)
		}
		if other := theirs.Mismatch(2, 1, &mine.Signature); other.Error() != err.Error() {
			t.Errorf("one rank reports %q and the other %q", err, other)
		}
	}
}
