package executor

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

// Rank 1 starts only when rank 0 has done all that it can alone. By then rank 0 must have sent one
// slab for each lane, so that the lanes overlap, and no more, so that its memory is bounded.
func TestOneSlabIsInFlightInEachLane(t *testing.T) {
	const header = 72 // the bytes before each slab
	gpu := colltest.OpenGPU(t, 0)
	for lanes, memory := range map[int]colltest.Memory{2: colltest.Heap, 4: gpu.Exportable} {
		f, c := newFixture(t, p2ptest.OnOwnHosts, 2, slab), allreduce(7*slab, memory)
		f.run(allreduce(width), doubling) // this connects the ranks
		x, calls, stalled := f.executors[0], f.calls(c), make(chan struct{})
		before := x.endpoint.Traffic()[0].Sent
		check := sync.OnceFunc(func() {
			if sent := int(x.endpoint.Traffic()[0].Sent-before) / (slab + header); sent != lanes {
				t.Errorf("%d slabs were sent, want %d", sent, lanes)
			}
			close(stalled)
		})
		f.comms[0].OnWatch = func([]int) error {
			if !slices.ContainsFunc(x.lanes[:x.open], (*lane).needsPolling) {
				check()
			}
			return nil
		}
		colltest.AllAre(t, colltest.Each(2, func(rank int) error {
			if rank == 0 {
				defer check()
			} else {
				<-stalled
			}
			return f.runRank(rank, calls[rank], doubling)
		}), nil)
		c.ExpectResults(t, calls)
	}
}

// A message that arrives while the device is still copying the block to send must find its receive.
func TestReceivesArePostedBeforeTheDeviceHasCopiedTheSends(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, p2ptest.OnOwnHosts, 2, slab)
	x, c := f.executors[0], f.calls(allreduce(slab, gpu.Exportable))[0]
	x.begin(c, f.pipeline)
	x.layOut(f.schedule(0, c, doubling))
	x.prepareAlone(f.policy)
	l := x.lanes[0]
	if err := errors.Join(l.open(0, 0), l.takeSlab(f.ctx)); err != nil {
		t.Fatal(err)
	}
	if l.state != staging || len(l.transfers) != 1 || l.transfers[0].sends {
		t.Errorf("the lane is in state %d with %d transfers, want it to be staging with one receive", l.state, len(l.transfers))
	}
	if err := x.Release(errGaveUp); err != nil {
		t.Error(err)
	}
}

// Rank 0 sends the second half of its source, and folds the first.
func TestOnlyTheMessagesOfAListArePacked(t *testing.T) {
	f := newFixture(t, p2ptest.OnOwnHosts, 2, slab)
	c := colltest.Case{Kind: coll.Allreduce, Count: 2 * slab / width, Buffers: 8}
	f.run(c, named(c.Kind, settings.Direct))
	calls := f.calls(c)
	x := f.executors[0]
	x.begin(calls[0], f.pipeline)
	x.layOut(f.schedule(0, calls[0], named(c.Kind, settings.Direct)))
	x.prepareAlone(f.policy)
	l := x.lanes[0]
	if err := errors.Join(l.open(0, 0), l.takeSlab(f.ctx), l.beginTransfers()); err != nil {
		t.Fatal(err)
	}
	in, out := l.blocks[schedule.In], l.blocks[schedule.Out]
	if in[0].list.packed || !in[1].list.packed {
		t.Errorf("the halves of the source are packed: %t and %t, want only the second", in[0].list.packed, in[1].list.packed)
	}
	if out[1].host != in[1].host {
		t.Error("the result is not packed where the source is")
	}
	if err := x.Release(errGaveUp); err != nil {
		t.Error(err)
	}
}

func TestNeighboursAreLentDeviceMemory(t *testing.T) {
	const ranks, block = 3, 2 * slab
	gpu := colltest.OpenGPU(t, 0)
	c := colltest.Case{Kind: coll.Allgather, Count: block / width, Memory: []colltest.Memory{gpu.Exportable}}
	f := newFixture(t, p2ptest.Neighbours, ranks, slab)
	f.expectWork(c, named(c.Kind, settings.Direct), gpu, colltest.Work{Within: ranks * ranks * block})
}

// Each rank sends its block to two others, but copies it to the host only once.
func TestABlockIsCopiedToTheHostOnce(t *testing.T) {
	const ranks, block = 3, 2 * slab
	gpu := colltest.OpenGPU(t, 0)
	c := colltest.Case{Kind: coll.Allgather, Count: block / width, Memory: []colltest.Memory{gpu.Exportable}}
	f := newFixture(t, p2ptest.OnOwnHosts, ranks, slab)
	want := colltest.Work{Down: ranks * block, Up: ranks * (ranks - 1) * block, Within: ranks * block}
	f.expectWork(c, named(c.Kind, settings.Direct), gpu, want)
}

// Each rank copies the other's vector to a temporary, and folds that with its own.
func TestTemporariesAreOnTheDeviceAmongNeighbours(t *testing.T) {
	const large = 128 << 10
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, p2ptest.Neighbours, 2, large)
	f.policy = colltest.Policy(settings.Device)
	for _, size := range []int64{width, large} {
		f.expectWork(allreduce(int(size), gpu.Exportable), doubling, gpu, colltest.Work{Within: 2 * size, Kernels: 2})
	}
	// The sender stages what it cannot lend.
	f.expectWork(allreduce(large, gpu.Unshared), doubling, gpu, colltest.Work{Within: 4 * large, Kernels: 2})
}

// Either way a temporary crosses the bus once, by a copy or by the kernel's reading it.
func TestOnlyLargeTemporariesAreOnTheDeviceBetweenHosts(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, p2ptest.OnOwnHosts, 2, deviceTempFrom)
	f.policy = colltest.Policy(settings.Device)
	for size, want := range map[int]bool{deviceTempFrom: true, deviceTempFrom - width: false} {
		x, c := f.executors[0], f.calls(allreduce(size, gpu.Exportable))[0]
		x.begin(c, f.pipeline)
		x.layOut(f.schedule(0, c, doubling))
		x.prepareAlone(f.policy)
		if got := x.lanes[0].wantsDeviceTemps(); got != want {
			t.Errorf("temporaries of %d bytes are on the device: %t", size, got)
		}
	}
}
