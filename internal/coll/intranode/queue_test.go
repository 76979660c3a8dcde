package intranode

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/shmem"
)

// bound returns a new fixture, and the calls of a case that have been bound on it.
func bound(t *testing.T, size int, c colltest.Case, adjust ...func(*Config)) (*fixture, []*call.Call) {
	f := newFixture(t, size, adjust...)
	calls := f.calls(c)
	colltest.AllAre(t, colltest.Each(size, func(rank int) error {
		_, err := f.runners[rank].Bind(f.ctx, calls[rank], f.policy)
		return err
	}), nil)
	return f, calls
}

func TestShortRootedPlansRunWithoutRounds(t *testing.T) {
	const ranks = 3
	for _, c := range slices.Concat(everyKind(ranks, 5), everyKind(ranks, shmem.MaxQueued/width/ranks)) {
		s := c.Kind.Shape()
		if !s.Rooted() || s.Lengths != coll.Equal {
			continue
		}
		f, calls := bound(t, ranks, c)
		before := f.rounds()
		colltest.AllAre(t, f.runAll(calls), nil)
		c.ExpectResults(t, calls)
		if f.paths[0] != Queued || f.rounds() != before {
			t.Errorf("%v took path %d in %d rounds", c, f.paths[0], f.rounds()-before)
		}
	}
}

func TestOtherPlansHaveNoQueue(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	for _, c := range []colltest.Case{
		allreduce(width), {Kind: coll.Bcast, Count: shmem.MaxQueued/width + 1}, {Kind: coll.Gatherv, Count: 1},
		{Kind: coll.Bcast, Count: 1, Memory: in(colltest.Heap, gpu.Exportable)},
	} {
		f, _ := bound(t, 2, c)
		if f.runners[0].queue != nil || f.runners[1].queue != nil {
			t.Errorf("%v has a queue", c)
		}
	}
}

// Each run has other data, and the rings wrap around several times. The ranks also measure their distance meanwhile.
func TestEveryRunOfAQueueGetsItsOwnData(t *testing.T) {
	const ranks = 3
	for _, kind := range []coll.Kind{coll.Bcast, coll.Reduce} {
		for _, count := range []int{1, 29, shmem.MaxQueued / width} {
			f, calls := bound(t, ranks, colltest.Case{Kind: kind, Count: count, Root: 1}, func(cfg *Config) { cfg.Sizes.MeasureEvery = 4 * shmem.MaxQueued })
			runs, last := 3*f.runners[0].queue.Depth()+2, (count-1)*width
			colltest.AllAre(t, colltest.Each(ranks, func(rank int) error {
				c := calls[rank]
				for run := range uint32(runs) {
					if c.Src.Size() > 0 {
						binary.NativeEndian.PutUint32(c.Src.Bytes()[last:], run)
					}
					if err := f.runRank(rank, c); err != nil {
						return err
					}
					want := run
					if kind == coll.Reduce {
						want *= ranks
					}
					if c.Dst.Size() > 0 && binary.NativeEndian.Uint32(c.Dst.Bytes()[last:]) != want {
						return f.comms[rank].Fail(errors.New("a run has the data of another"))
					}
				}
				return nil
			}), nil)
		}
	}
}

func TestAWriterGetsAheadByTheQueuesDepthAndThenFindsADeadReader(t *testing.T) {
	f, calls := bound(t, 2, colltest.Case{Kind: coll.Bcast, Count: 16})
	f.comms[0].OnAlive = func(int) bool { return false }
	for range f.runners[0].queue.Depth() {
		orFatal(t, f.runRank(0, calls[0]))
	}
	colltest.AllAre(t, []error{f.runRank(0, calls[0])}, fault.ErrPeerLost)
}

func TestAWriterQueuesNothingForAReaderThatHasLeft(t *testing.T) {
	f, calls := bound(t, 2, colltest.Case{Kind: coll.Bcast, Count: 16})
	again, err := f.runners[1].cfg.Segment.Board(shmem.WorldBoardAt, 2, 1, shmem.WorldSlotSize)
	orFatal(t, err)
	orFatal(t, again.Close())
	colltest.AllAre(t, []error{f.runRank(0, calls[0])}, fault.ErrPeerLost)
}

func TestAReaderGetsWhatWasQueuedBeforeItsWriterLeft(t *testing.T) {
	c := colltest.Case{Kind: coll.Bcast, Count: 16}
	f, calls := bound(t, 2, c)
	orFatal(t, f.runRank(0, calls[0]))
	f.comms[1].OnAlive = func(int) bool { return false }
	orFatal(t, f.runRank(1, calls[1]))
	c.ExpectResults(t, calls)
	colltest.AllAre(t, []error{f.runRank(1, calls[1])}, fault.ErrPeerLost)
}
