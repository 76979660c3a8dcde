package intranode

import (
	"context"
	"hash/crc32"
	"math"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// proposal is what a rank publishes when a device may take part in the call.
type proposal struct {
	costs    costmodel.Costs
	gpu      driver.UUID
	backend  uint32 // a checksum of its name
	exported bool   // src, and dst if the rank has one, name its operands
	arrived  int64  // by the wall clock, which all processes share
	src, dst export
}

// export names an operand to the other ranks.
type export struct {
	ref  offload.Ref
	size int
}

func proposalIn(s *shmem.Slot) *proposal { return (*proposal)(s.Body()) }

// withDevices has the ranks agree on the side that does the arithmetic, and runs the call there.
func (r *Runner) withDevices(ctx context.Context, c *call.Call, policy *offload.Policy) (Path, error) {
	d, m, own, err := r.estimate(c, policy)
	if err != nil {
		return Whole, err
	}
	r.propose(d, own, c.Dst, c.Src)
	if agreed, err := r.round(ctx, c); !agreed {
		return Whole.interrupted(err)
	}
	costs, gpus := r.combineProposals()
	exported := r.allExported()

	// A collective other than allreduce and reduce is left to a schedule, unless kernels can do it
	// on the operands where they are.
	if !reduces(c.Kind) {
		if !exported || costs.Device >= costs.Host || c.Kernel != nil && policy.Decide(m, costs) != offload.DeviceSide {
			return Declined, nil
		}
		r.side = offload.DeviceSide
		path, err := r.launch(ctx, c, d, c.Dst, c.Src)
		if path == Declined && err == nil {
			r.unmappable[gpus] = true
		}
		return path, err
	}

	done := 0
	if policy.Decide(m, costs) == offload.DeviceSide {
		r.side = offload.DeviceSide
		var path Path
		if exported {
			path, err = r.launch(ctx, c, d, c.Dst, c.Src)
		} else {
			path, done, err = r.stageOnDevice(ctx, c, d, own)
		}
		if path != Declined || err != nil {
			return path, err
		}
		r.side, r.unmappable[gpus] = offload.HostSide, true
	}
	return r.stageOnHost(ctx, c, d, done)
}

// estimate returns the device for this rank's operands, and what the call costs on either side.
func (r *Runner) estimate(c *call.Call, policy *offload.Policy) (*offload.Device, costmodel.Reduction, costmodel.Costs, error) {
	d, s := offload.DeviceFor(c.Src, c.Dst), c.Kind.Shape()
	// A leader cannot run a call whose lengths each rank alone knows, or one that exchanges blocks in place.
	switch {
	case d == nil && c.Kernel == nil || s.Lengths == coll.Private || s.SrcCut && s.DstCut && c.InPlace:
		return d, costmodel.Reduction{}, costmodel.Costs{Device: math.Inf(1)}, nil
	case c.Kernel == nil:
		return d, costmodel.Reduction{}, costmodel.Costs{Host: math.Inf(1)}, nil
	}
	m := d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Board, r.size)
	costs, err := policy.Estimate(d, m)
	return d, m, costs, err
}

// propose writes this rank's proposal for the next round, with its operands if they can be exported.
func (r *Runner) propose(d *offload.Device, costs costmodel.Costs, dst, src offload.View) {
	mine := proposal{costs: costs}
	if !math.IsInf(costs.Device, 1) {
		info := d.Info()
		mine.gpu, mine.backend = info.UUID, crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(info.Backend), len(info.Backend)))
		mine.exported = r.export(d, src, &mine.src) && r.export(d, dst, &mine.dst)
		mine.arrived = time.Now().UnixNano()
	}
	*proposalIn(r.board.NextSlot()) = mine
}

// export fills in e, and reports whether the other ranks can map v.
func (r *Runner) export(d *offload.Device, v offload.View, e *export) (ok bool) {
	e.size = v.Size()
	if e.size == 0 {
		return true
	}
	if d.CanExport(v) {
		r.exposed = true
		e.ref, ok = r.cfg.Exporter.Export(v)
	}
	return ok
}

// allExported reports whether every proposal of this round names its operands.
func (r *Runner) allExported() bool {
	for _, s := range r.board.Slots() {
		if !proposalIn(s).exported {
			return false
		}
	}
	return true
}

// combineProposals returns what the call costs on either side, and a checksum of the ranks' GPUs. A
// call takes as long as its slowest rank, so the highest estimates count.
func (r *Runner) combineProposals() (costs costmodel.Costs, gpus uint32) {
	slots := r.board.Slots()
	for _, s := range slots {
		p := proposalIn(s)
		costs.Host, costs.Device = max(costs.Host, p.costs.Host), max(costs.Device, p.costs.Device)
		if p.backend != proposalIn(slots[0]).backend {
			costs.Device = math.Inf(1)
		}
		gpus = crc32.Update(gpus, crc32.IEEETable, p.gpu[:])
	}
	if r.unmappable[gpus] {
		costs.Device = math.Inf(1)
	}
	return costs, gpus
}
