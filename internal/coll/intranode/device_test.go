package intranode

import (
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

func TestOneGPURunsOneKernel(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 4, smallSizes)
	for _, kind := range []coll.Kind{coll.Allreduce, coll.Reduce, coll.Bcast} {
		c := colltest.Case{Kind: kind, Count: 4 * chunk, Memory: in(gpu.Exportable)}
		want := colltest.Work{Kernels: 1}
		if kind == coll.Bcast {
			want.Within = 3 * 4 * chunk * width
		}
		f.expect(c, OneGPU, 2, gpu).expectWork(t, offload.DeviceSide, want)
	}
}

func TestEachGPURunsOneKernelOnItsSlice(t *testing.T) {
	const ranks, size = 4, 4 * chunk
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	f := onDevices(t, ranks, smallSizes)
	o := f.expect(allreduce(size, first.Exportable, second.Exportable), EachGPU, 3, first, second)
	o.expectWork(t, offload.DeviceSide, colltest.Work{Kernels: 1}, colltest.Work{Kernels: 1})
	for _, leader := range f.runners[0].election.leaders {
		// A kernel accesses half of the source and half of the destination of every rank.
		if got := f.runners[leader].kernels.bytes; got != ranks*size {
			t.Errorf("the kernel of rank %d accessed %d bytes, want %d", leader, got, ranks*size)
		}
	}
}

// ledBy makes a rank the leader of the next calls.
func (f *fixture) ledBy(leader int) *fixture {
	for _, r := range f.runners {
		clear(r.election.launched)
		r.election.launched[leader], r.now = true, func() time.Duration { return 0 }
	}
	return f
}

func TestMemoryThatCannotBeExportedIsStagedOnTheDevice(t *testing.T) {
	const chunks, size = 4, 4*chunk - width
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 2, smallSizes).ledBy(1)
	// Only rank 0 has to copy, once in each direction. While a chunk is folded, one kernel copies the next in and
	// the previous out, so a chunk takes one round.
	for _, leaders := range in(gpu.Exportable, gpu.Unshared) {
		o := f.expect(allreduce(size, gpu.Managed, leaders), OneGPU, 2+chunks, gpu)
		o.expectWork(t, offload.DeviceSide, colltest.Work{Within: 2 * size, Kernels: chunks + 2 + chunks})
	}
	o := f.expect(allreduce(size, colltest.Heap, gpu.Exportable), OneGPU, 2+chunks, gpu)
	o.expectWork(t, offload.DeviceSide, colltest.Work{Up: size, Down: size, Kernels: chunks})
}

func TestALeaderDoesNotStageWhatOnlyItAccesses(t *testing.T) {
	const block = 400
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	f := onDevices(t, 2).ledBy(0)
	f.expect(allreduce(block, first.Unshared, first.Exportable), OneGPU, 2, first).expectWork(t, offload.DeviceSide, colltest.Work{Kernels: 1})
	// Each GPU stages its source, and copies both sources to its destination.
	c, each := colltest.Case{Kind: coll.Allgather, Count: block / width, Memory: in(first.Unshared, second.Unshared)}, colltest.Work{Within: 3 * block, Kernels: 2}
	f.expect(c, EachGPU, 4, first, second).expectWork(t, offload.DeviceSide, each, each)
}

func TestOperandsThatAreAllOnDevicesStayThereWhateverTheEstimates(t *testing.T) {
	for _, resident := range []bool{true, false} {
		f := newFixture(t, 2)
		for _, r := range f.runners {
			*proposalIn(r.board.NextSlot()) = proposal{costs: costmodel.Costs{Host: 1, Device: 2}, src: export{resident: true}, dst: export{resident: resident}}
			r.board.Publish()
		}
		if costs, _, _ := f.runners[0].combineProposals(); (costs.Device < costs.Host) != resident {
			t.Errorf("with all operands on devices: %t, the costs are %+v", resident, costs)
		}
	}
}

func TestTheModelIsToldWhoSharesAGPU(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	f, c := onDevices(t, 3), allreduce(400, first.Exportable, second.Exportable)
	f.run(c)
	for rank, args := range f.calls(c) {
		if m, _ := f.runners[rank].estimate(args, args.Src.Device(), f.policy); m.Sharers != 2-rank%2 || m.Ranks != 3 {
			t.Errorf("rank %d is one of %d on its GPU, of %d in all", rank, m.Sharers, m.Ranks)
		}
	}
}

func TestARankWithoutOperandsNeedsNoDevice(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	c := colltest.Case{Kind: coll.Gatherv, Count: 10, Memory: in(gpu.Exportable, gpu.Exportable, colltest.Heap)} // rank 2 has no elements
	if o := onDevices(t, 3).run(c, gpu); o.path != OneGPU || o.work[0].Kernels != 1 {
		t.Errorf("the call took path %d, and the GPU did %+v", o.path, o.work)
	}
}

func TestPrivateLengthsThatDifferAreAnErrorOnTheDevice(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	c := colltest.Case{Kind: coll.Alltoallv, Count: 10, Memory: in(gpu.Exportable)}
	f := onDevices(t, 3)
	calls := f.calls(c)
	counts := calls[1].Counts.Dst
	counts[0], counts[2] = counts[2], counts[0]
	if err := calls[1].Check(1, 3); err != nil {
		t.Fatal(err)
	}
	want := call.WrongLength(1, counts[0], 0, counts[2]).Error()
	for rank, err := range f.runAll(calls) {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("rank %d got %v, want %s", rank, err, want)
		}
	}
	c.ExpectUnwritten(t, calls)
}

func TestTheHostSideMovesDeviceOperandsOnce(t *testing.T) {
	const size = 5*chunk - width
	gpu := colltest.OpenGPU(t, 0)
	f := newFixture(t, 2, smallSizes)
	f.run(allreduce(size, gpu.Exportable), gpu).expectWork(t, offload.HostSide, colltest.Work{Up: 2 * size, Down: 2 * size})
}

func TestAFailedMappingFallsBackAndIsRemembered(t *testing.T) {
	first, near, far := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1), colltest.OpenGPU(t, 2)
	f := onDevices(t, 2)
	c, copied := allreduce(400, first.Exportable, far.Exportable), colltest.Work{Up: 400, Down: 400}
	// There is a round for the proposals, one for the outcomes of mapping, and one for the data.
	f.expect(c, Whole, 3, first, far).expectWork(t, offload.HostSide, copied, copied)
	f.expect(c, Whole, 2, first, far).expectWork(t, offload.HostSide, copied, copied)
	f.expect(allreduce(400, first.Exportable, near.Exportable), EachGPU, 3)

	// Another collective may not need the pair, so each call takes a round to find out.
	f, c.Kind = onDevices(t, 2), coll.Allgather
	f.expect(c, Declined, 2)
	f.expect(c, Declined, 2)
}

func TestAScheduleKeepsTheDeviceIfSomePairsReachEachOther(t *testing.T) {
	first, near, far := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1), colltest.OpenGPU(t, 2)
	f, c := onDevices(t, 3), allreduce(400, first.Exportable, near.Exportable, far.Exportable)
	f.expect(c, Declined, 2).expectWork(t, offload.DeviceSide)
	f.expect(c, Declined, 1).expectWork(t, offload.DeviceSide)
}

// exporterFunc is an Exporter made of a function.
type exporterFunc func(offload.View) (offload.Ref, bool)

func (e exporterFunc) Export(v offload.View) (offload.Ref, bool) { return e(v) }

// changeExports passes all that rank 0 exports through a function, which reports whether to allow it.
func changeExports(change func(offload.View, *offload.Ref) bool) func(*Config) {
	return func(cfg *Config) {
		if cfg.Group.Rank != 0 {
			return
		}
		inner := cfg.Exporter
		cfg.Exporter = exporterFunc(func(v offload.View) (offload.Ref, bool) {
			ref, ok := inner.Export(v)
			ok = ok && change(v, &ref)
			return ref, ok
		})
	}
}

// If rank 0 launched its slice in place, the schedule would add that slice a second time.
func TestNoLeaderWritesUnlessAllHaveMapped(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	f := onDevices(t, 2, changeExports(func(_ offload.View, ref *offload.Ref) bool {
		clear(ref.Handle[:])
		return true
	}))
	c := allreduce(1024, first.Exportable, second.Exportable)
	c.InPlace = true
	f.expect(c, Declined, 2, first, second).expectWork(t, offload.DeviceSide, colltest.Work{}, colltest.Work{})
}

func TestAPassingFailureIsTriedAgain(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	var failing bool
	for name, test := range map[string]struct {
		memory colltest.Memory
		change func(offload.View, *offload.Ref) bool
	}{
		"mapping an operand": {gpu.Exportable, func(_ offload.View, ref *offload.Ref) bool {
			if failing {
				clear(ref.Handle[:])
			}
			return true
		}},
		"exporting scratch memory": {gpu.Unshared, func(offload.View, *offload.Ref) bool { return !failing }},
	} {
		f := onDevices(t, 2, smallSizes, changeExports(test.change)).ledBy(1)
		c := allreduce(2*chunk+100, test.memory)
		c.InPlace = true
		for _, side := range []offload.Side{offload.HostSide, offload.DeviceSide} {
			failing = side == offload.HostSide
			if o := f.run(c, gpu); o.side != side || (o.work[0].Kernels == 0) != failing {
				t.Errorf("%s, failing %t: the side was %v, and the GPU did %+v", name, failing, o.side, o.work)
			}
		}
	}
}
