package intranode

import (
	"context"
	"hash/crc32"
	"math"
	"slices"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// proposal is what a rank publishes when a device may take part in the call. Where lengths are private, the
// starts of its source's blocks and then of its destination's follow it.
type proposal struct {
	costs    costmodel.Costs
	gpu      driver.UUID
	backend  uint32 // a checksum of its name
	idle     bool   // the rank has no bytes to give or get, and so needs no GPU
	isolated bool   // its device shares no memory with the other ranks
	inPlace  bool
	enqueued bool  // the rank can call no driver
	launched bool  // it has enqueued the kernels for all ranks
	arrived  int64 // by the wall clock, which all processes share
	longest  int   // the bytes of its longest block, as a source has it
	src, dst export
}

// proposalSize includes the starts.
func proposalSize(ranks int) int { return int(unsafe.Sizeof(proposal{})) + 2*(ranks+1)*lengthSize }

func proposalIn(s *shmem.Slot) *proposal { return (*proposal)(s.Body()) }

// startsIn returns the starts that follow a proposal. Each list has one more entry, for the end of the last block.
func startsIn(s *shmem.Slot, ranks int) (src, dst []int) {
	all := unsafe.Slice((*int)(unsafe.Add(s.Body(), unsafe.Sizeof(proposal{}))), 2*(ranks+1))
	return all[:ranks+1], all[ranks+1:]
}

// withDevices has the ranks agree on the side that does the work, and runs the call there.
func (r *Runner) withDevices(ctx context.Context, c *call.Call, policy *offload.Policy) (Path, error) {
	var d *offload.Device
	if c.Relay == nil {
		d = offload.DeviceFor(c.Src, c.Dst)
	}
	m, own := r.estimate(c, d, policy)
	r.exposed = propose(r.board.NextSlot(), &r.cfg, c, d, own) || r.exposed
	if agreed, err := r.round(ctx, c); !agreed {
		return Whole.interrupted(err)
	}
	costs, gpus, resident := r.combineProposals()
	if slices.ContainsFunc(r.board.Slots(), isIsolated) {
		return r.withoutMapping(ctx, c, policy, m, costs, d)
	}
	var refusal outcome
	if reduces(c.Kind) {
		refusal = r.unreachable[gpus]
	}
	if refusal != 0 && (!resident || !refusal.leavesSomePairs()) {
		costs.Device = math.Inf(1)
	}
	onDevice := costs.Device < costs.Host
	if reduces(c.Kind) || c.Kernel != nil && onDevice {
		policy.Decide(m, costs) // logs the choice
	}
	if onDevice {
		r.side = offload.DeviceSide
		if refusal == 0 {
			path, result, err := r.launch(ctx, c, d)
			if path != Declined || err != nil {
				return path, err
			}
			refusal = result
		}
		if refusal&unreachable != 0 && reduces(c.Kind) {
			r.unreachable[gpus] = refusal
		}
		if resident && refusal.leavesSomePairs() {
			return Declined, nil
		}
		r.side = offload.HostSide
	}
	if !reduces(c.Kind) {
		return Declined, nil
	}
	return r.stageOnHost(ctx, c, d)
}

func isIsolated(s *shmem.Slot) bool { return proposalIn(s).isolated }

// withoutMapping is the rest of withDevices if some rank's device shares no memory. Operands then go through pinned memory
// on either side, and a device can only fold what a schedule brings it.
func (r *Runner) withoutMapping(ctx context.Context, c *call.Call, policy *offload.Policy, m costmodel.Reduction, costs costmodel.Costs, d *offload.Device) (Path, error) {
	if !reduces(c.Kind) {
		return Declined, nil
	}
	if r.side = policy.Decide(m, costs); r.side == offload.DeviceSide {
		return Declined, nil
	}
	return r.stageOnHost(ctx, c, d)
}

// estimate returns what the call costs on either side, if d is the device for this rank's operands.
func (r *Runner) estimate(c *call.Call, d *offload.Device, policy *offload.Policy) (costmodel.Reduction, costmodel.Costs) {
	var m costmodel.Reduction
	if c.Kernel != nil {
		m = d.DescribeRank(c.Kernel, c.Dst, c.Src, costmodel.Board, r.size)
	}
	m.Sharers, m.Isolated = r.sharers, d != nil && !r.cfg.Imports.Shares(d)
	// Kernels do the other collectives only on operands that are on devices, and that they can map. A schedule does the rest better.
	if c.Relay != nil || !reduces(c.Kind) && (!d.Holds(c.Src) || !d.Holds(c.Dst) || !r.startsFit(c) || m.Isolated && c.OnDevice()) {
		return m, costmodel.Costs{Device: math.Inf(1)}
	}
	if c.Kernel == nil {
		return m, costmodel.Costs{Host: math.Inf(1)}
	}
	return m, policy.Estimate(d, m)
}

// startsFit reports whether a slot has space for what follows the proposal.
func (r *Runner) startsFit(c *call.Call) bool {
	return c.Kind.Shape().Lengths != coll.Private || proposalSize(r.size) <= r.board.SlotSize()
}

// propose writes a rank's proposal to a slot, and reports whether it has exported an operand.
func propose(slot *shmem.Slot, cfg *Config, c *call.Call, d *offload.Device, costs costmodel.Costs) (exported bool) {
	mine, size := proposalIn(slot), cfg.Group.Size()
	*mine = proposal{costs: costs, idle: c.Src.Size()+c.Dst.Size() == 0, inPlace: c.InPlace}
	mine.src.resident, mine.dst.resident = d.Holds(c.Src), d.Holds(c.Dst)
	if d != nil && !mine.idle {
		mine.gpu, mine.backend = identify(d)
		mine.isolated = !cfg.Imports.Shares(d)
	}
	if math.IsInf(costs.Device, 1) || mine.isolated {
		return false
	}
	mine.src.set(cfg, d, c, c.Src)
	mine.dst.set(cfg, d, c, c.Dst)
	mine.arrived = time.Now().UnixNano()
	s := c.Kind.Shape()
	for member := range size {
		_, sent := c.SrcBlock(member)
		_, received := c.DstBlock(member)
		mine.longest = max(mine.longest, max(sent, received)*c.Type.Size)
	}
	if s.Lengths == coll.Private {
		src, dst := startsIn(slot, size)
		appendStarts(src[:0], s.SrcCut, c.Src.Size(), size, c.Type.Size, c.SrcBlock)
		appendStarts(dst[:0], s.DstCut, c.Dst.Size(), size, c.Type.Size, c.DstBlock)
	}
	return mine.src.isExported() || mine.dst.isExported()
}

// identify returns a device's GPU, and a checksum of the name of its back end.
func identify(d *offload.Device) (gpu driver.UUID, backend uint32) {
	name := d.Info().Backend
	return d.ID(), crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(name), len(name)))
}

// combineProposals returns what the call costs on either side, a checksum of the ranks' GPUs, and whether all
// operands are on those. A call takes as long as its slowest rank, so the highest estimates count.
func (r *Runner) combineProposals() (costs costmodel.Costs, gpus uint32, resident bool) {
	slots := r.board.Slots()
	var first *proposal
	isolated := slices.ContainsFunc(slots, isIsolated)
	resident, r.sharers = true, 0
	for _, s := range slots {
		p := proposalIn(s)
		costs.Host, costs.Device = max(costs.Host, p.costs.Host), max(costs.Device, p.costs.Device)
		gpus = crc32.Update(gpus, crc32.IEEETable, p.gpu[:])
		if p.idle {
			continue
		}
		if first == nil {
			first = p
		}
		if p.backend != first.backend && !isolated {
			costs.Device = math.Inf(1)
		}
		if p.gpu == proposalIn(slots[r.rank]).gpu {
			r.sharers++
		}
		resident = resident && p.src.resident && p.dst.resident
	}
	if resident && !isolated && !math.IsInf(costs.Device, 1) {
		costs.Host = math.Inf(1) // operands that are all on devices stay there
	}
	return costs, gpus, resident
}
