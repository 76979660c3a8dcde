package offload

import (
	"errors"
	"log/slog"
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

func TestASyncStreamAndItsBuffersAreReused(t *testing.T) {
	d, f := openFake(t, 0)
	x, pageable := allocOn(t, d, driver.DeviceMemory), BytesView(make([]byte, testSize))
	download := func() {
		withStream(t, d, func(s *SyncStream) {
			_, pinnedErr := s.Scratch(PinnedScratch, testSize)
			_, deviceErr := s.Scratch(DeviceScratch, testSize)
			check(t, errors.Join(pinnedErr, deviceErr, s.Copy(pageable, x)))
		})
	}
	f.expectCalls(t, "the first use", driverCalls{newStream: 1, newEvent: 1, alloc: 3, record: 1, done: 1}, download)
	f.expectCalls(t, "the second use", driverCalls{record: 1, done: 1}, download)
}

func TestAnIdleSyncStreamNeedsNoDriverCall(t *testing.T) {
	d, f := openFake(t, 0)
	x, pageable := allocOn(t, d, driver.DeviceMemory), BytesView(make([]byte, testSize))
	withStream(t, d, func(s *SyncStream) {
		upload := func() { check(t, s.Copy(x, pageable)) }
		wait := func() { check(t, s.Wait()) }
		f.expectCalls(t, "an upload on an idle stream", driverCalls{alloc: 1}, upload)
		f.expectCalls(t, "an upload behind another", driverCalls{newEvent: 1, record: 1}, upload)
		f.expectCalls(t, "a wait", driverCalls{done: 1}, wait)
		f.expectCalls(t, "a second wait", driverCalls{}, wait)
	})
}

func TestASyncStreamDoesNotAllocate(t *testing.T) {
	d, _ := openFake(t, 0)
	sum, x := sumKernel(fold.Float32), allocOn(t, d, driver.DeviceMemory)
	for name, other := range map[string]View{
		"device":   allocOn(t, d, driver.DeviceMemory),
		"pinned":   allocOn(t, d, driver.PinnedMemory),
		"pageable": BytesView(make([]byte, testSize)),
	} {
		n := testing.AllocsPerRun(10, func() {
			withStream(t, d, func(s *SyncStream) {
				check(t, s.Copy(x, other))
				check(t, s.Copy(other, x))
				check(t, s.Fold(DeviceSide, sum, fold.Pass{}, []View{x}, []View{x, other}))
				check(t, s.Fold(HostSide, sum, fold.Pass{}, []View{x}, []View{x, other}))
			})
		})
		if n != 0 {
			t.Errorf("copies and folds between device and %s memory made %v allocations", name, n)
		}
	}
}

func TestAFoldOfPlainHostMemoryTakesNoWalk(t *testing.T) {
	sum, x, y := sumKernel(fold.Float32), BytesView(make([]byte, 64)), BytesView(make([]byte, 64))
	var w Walk
	w.foldOnHost(sum, fold.Pass{}, []View{x}, []View{x, y})
	if w.cursors != nil {
		t.Error("it has walked through operands that are no lists")
	}
}

func TestKernelsOfManyOperandsDoNotAllocate(t *testing.T) {
	d, _ := openFake(t, 0)
	sum, x := sumKernel(fold.Float32), allocOn(t, d, driver.DeviceMemory)
	for _, operands := range []int{driver.MaxOperands, driver.MaxMoves + 1} {
		var views []View
		var moves Moves
		for i := range operands {
			views = append(views, x.Range(8*i, 8))
		}
		dsts, parts := []View{views[0].Range(0, 4), views[1].Range(4, 4)}, []driver.Part{{First: 0, Count: 1}, {First: 1, Count: 1}}
		n := testing.AllocsPerRun(10, func() {
			withStream(t, d, func(s *SyncStream) {
				moves.Reset()
				for i, v := range views {
					moves.Copy(v, x.Range(testSize/2+8*i, 8))
				}
				check(t, s.Move(&moves))
				check(t, s.FoldParts(sum, dsts, views, parts))
				check(t, s.Scan(sum, views, views))
			})
		})
		if n != 0 {
			t.Errorf("kernels of %d operands made %v allocations", operands, n)
		}
	}
}

func TestFreeingPoolMemoryDoesNotWait(t *testing.T) {
	d, f := openFake(t, 0)
	allocAndFree := func(alloc func(int) (View, error), free func(View) error) func() {
		return func() {
			v, err := alloc(testSize)
			check(t, errors.Join(err, free(v)))
		}
	}
	withStream(t, d, func(s *SyncStream) {
		f.expectCalls(t, "a SyncStream", driverCalls{alloc: 1}, allocAndFree(s.Alloc, s.Free))
	})
	s := newStream(t, d)
	f.expectCalls(t, "a Stream", driverCalls{}, allocAndFree(s.Alloc, s.Free))
}

func TestSyncReusesItsEventAndSparesFreeTheWait(t *testing.T) {
	d, f := openFake(t, 0)
	x, y, s := allocOn(t, d, driver.DeviceMemory), allocOn(t, d, driver.DeviceMemory), newStream(t, d)
	copyAndSync := func() { check(t, errors.Join(s.Copy(x, y), s.Sync(t.Context()))) }
	whileBusy := func() {
		s.drv.(*fakeStream).add(func() bool { return f.calls.record > 0 }) // it is done once Sync has recorded an event
		copyAndSync()
		f.isIdle() // this removes the barrier, which would not hold once the counts are reset
	}
	f.expectCalls(t, "a Sync of an idle stream", driverCalls{done: 1}, copyAndSync)
	f.expectCalls(t, "the first Sync of a busy stream", driverCalls{done: 1, newEvent: 1, record: 1}, whileBusy)
	f.expectCalls(t, "the second", driverCalls{done: 1, record: 1}, whileBusy)
	f.expectCalls(t, "a Free after Sync", driverCalls{release: 1}, func() { check(t, Free(x)) })
}

func TestAnAllocationIsExportedAndMappedOnce(t *testing.T) {
	d, f := openFake(t, 0)
	x, n := allocOn(t, d, driver.DeviceMemory), newNeighbour(t)
	mapHalves := func() {
		first, second := n.use(t, x.Range(0, testSize/2)), n.use(t, x.Range(testSize/2, testSize/2))
		if second.Addr() != first.Addr()+testSize/2 || second.Size() != testSize/2 {
			t.Errorf("the halves are at %#x and %#x, and the second has %d bytes", first.Addr(), second.Addr(), second.Size())
		}
	}
	f.expectCalls(t, "the owner", driverCalls{export: 1}, func() {
		n.fake.expectCalls(t, "mapping two halves", driverCalls{imports: 1}, mapHalves)
		n.imports.DropOwner(ownerRank)
		n.fake.expectCalls(t, "mapping them after they were dropped", driverCalls{imports: 1}, mapHalves)
	})
}

func TestPeerAccessIsAskedForOnce(t *testing.T) {
	d, f := openFake(t, 0)
	peer, _ := openFake(t, 1)
	f.expectCalls(t, "asking twice", driverCalls{reach: 1}, func() {
		if first, second := d.Reaches(peer), d.Reaches(peer); !first || !second {
			t.Errorf("the peer is reached: %v, and then %v", first, second)
		}
	})
}

func TestTrivialHostFoldsAreNotEstimated(t *testing.T) {
	d, _ := openFake(t, 0)
	sum := sumKernel(fold.Float32)
	table := &costmodel.Table{Launch: 8e-6}
	table.HostRate[fold.Float32][fold.Sum] = 10e9 // 10,000 bytes in an eighth of a launch
	d.model.table.Store(table)
	p := NewPolicy(settings.Auto, slog.New(slog.DiscardHandler))
	if p.HostSuffices(sum, 16<<10) {
		t.Error("a fold of 16 KiB goes to the host without an estimate")
	}
	c := p.Estimate(d, costmodel.Reduction{Kernel: sum, Bytes: 8 << 10, Srcs: costmodel.PlaceCounts{costmodel.Pageable: 2}})
	if c != (costmodel.Costs{Device: math.Inf(1)}) {
		t.Errorf("a fold of 8 KiB costs %+v, want the device ruled out", c)
	}
}

// The conformance suite shows what a guard does with a lag, and that it clears its flag.
func TestRanksThatMeetLeaveTheAbortWordAndTheFlagToTheirGuard(t *testing.T) {
	d, _ := openFake(t, 0)
	w := newBindingWords(&BindingParts{Ranks: 2, Meets: true, Words: pinnedWords(t, d, 2), State: allocOn(t, d, driver.DeviceMemory)})
	if w.guard.AbortLag <= 0 {
		t.Error("every run reads the abort word")
	}
	if len(w.opening) != 0 || len(w.closing) != 1 || w.closing[0].Kind != driver.AwaitFlag {
		t.Errorf("a run in a graph has %v before its kernel and %v after it, want only a wait after it", w.opening, w.closing)
	}
}
