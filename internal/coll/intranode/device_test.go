package intranode

import (
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/offload"
)

func TestOneGPURunsOneKernel(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 4, smallSizes)
	for _, kind := range []coll.Kind{coll.Allreduce, coll.Reduce, coll.Bcast} {
		c := colltest.Case{Kind: kind, Count: 4 * chunk, Memory: in(gpu.Exportable)}
		f.expect(c, OneGPU, 2, gpu).expectWork(t, offload.DeviceSide, colltest.Work{Kernels: 1})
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

func TestMemoryThatCannotBeExportedIsStagedOnTheDevice(t *testing.T) {
	const chunks, size = 3, 3*chunk - width
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 2, smallSizes)
	// Only rank 0 has to copy, once in each direction.
	o := f.expect(allreduce(size, gpu.Managed, gpu.Exportable), OneGPU, 1+2*chunks, gpu)
	o.expectWork(t, offload.DeviceSide, colltest.Work{Within: 2 * size, Kernels: chunks})
	o = f.expect(allreduce(size, colltest.Heap, gpu.Exportable), OneGPU, 1+2*chunks, gpu)
	o.expectWork(t, offload.DeviceSide, colltest.Work{Up: size, Down: size, Kernels: chunks})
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

	f, c.Kind = onDevices(t, 2), coll.Allgather
	f.expect(c, Declined, 2)
	f.expect(c, Declined, 1)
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

// If rank 0 launched its slice in place, the host would add that slice a second time.
func TestNoLeaderWritesUnlessAllHaveMapped(t *testing.T) {
	first, second := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)
	f := onDevices(t, 2, changeExports(func(_ offload.View, ref *offload.Ref) bool {
		clear(ref.Handle[:])
		return true
	}))
	c, copied := allreduce(1024, first.Exportable, second.Exportable), colltest.Work{Up: 1024, Down: 1024}
	c.InPlace = true
	f.expect(c, Whole, 3, first, second).expectWork(t, offload.HostSide, copied, copied)
}

func TestTheHostContinuesWhereStagingOnTheDeviceStopped(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	// The last of three chunks is the only short one.
	f := onDevices(t, 2, smallSizes, changeExports(func(v offload.View, _ *offload.Ref) bool { return v.Size() >= chunk }))
	c := allreduce(2*chunk+100, gpu.Exportable, gpu.Managed)
	c.InPlace = true
	o := f.run(c, gpu)
	if w := o.work[0]; o.side != offload.HostSide || w.Kernels != 2 || w.Down != 2*100 {
		t.Errorf("the call ended on the side %v, and the GPU did %+v", o.side, w)
	}
}
