package intranode

import (
	"context"
	"errors"
	"hash/crc32"
	"math"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// ballot is a rank's post when a device may have a part in the call.
type ballot struct {
	costs    costmodel.Costs
	gpu      driver.UUID
	backend  uint32 // a checksum of its name
	lent     bool   // src, and dst if the rank has one, name its operands
	arrived  int64  // by the clock that all processes share
	src, dst loan
}

type loan struct {
	ref  offload.Ref
	size int
}

func ballotIn(s *shmem.Slot) *ballot { return (*ballot)(s.Body()) }

// cast posts a ballot that offers the operands if they can be lent, and reports whether
// all ranks' can.
func (r *Reducer) cast(ctx context.Context, d *offload.Device, costs costmodel.Costs, dst, src offload.View) (lent bool, err error) {
	mine := ballot{costs: costs}
	if !math.IsInf(costs.Device, 1) {
		info := d.Info()
		mine.gpu, mine.backend = info.UUID, crc32.ChecksumIEEE(unsafe.Slice(unsafe.StringData(info.Backend), len(info.Backend)))
		mine.lent = r.lend(d, src, &mine.src) && r.lend(d, dst, &mine.dst)
		mine.arrived = time.Now().UnixNano()
	}
	*ballotIn(r.board.Next()) = mine
	if err := r.meet(ctx); err != nil {
		return false, err
	}
	for _, s := range r.board.Posts() {
		if !ballotIn(s).lent {
			return false, nil
		}
	}
	return true, nil
}

func (r *Reducer) lend(d *offload.Device, v offload.View, l *loan) (ok bool) {
	if l.size = v.Size(); l.size == 0 {
		return true
	}
	if d.CanExport(v) {
		r.exposed = true
		r.group.Job.Exporting()
		l.ref, ok = offload.Export(v, r.group.Job)
	}
	return ok
}

// vote has the ranks agree on an operator, and goes on with it. A call takes as long as
// its slowest rank, so the highest estimates count.
func (r *Reducer) vote(ctx context.Context, policy *offload.Policy) error {
	c := &r.group.Call
	d, m, own, err := r.weigh(policy)
	if err != nil {
		return err
	}
	lent, err := r.cast(ctx, d, own, c.Dst, c.Src)
	if err != nil {
		return err
	}
	costs, gpus := r.tally()
	if !reduces(c.Kind) {
		return r.launchOther(ctx, d, gpus, lent && costs.Device < costs.Host && (c.Kernel == nil || policy.Decide(m, costs) == offload.DeviceSide))
	}
	done := 0
	if policy.Decide(m, costs) == offload.DeviceSide {
		if r.operator = offload.DeviceSide; lent {
			err = r.launch(ctx, d, c.Dst, c.Src)
		} else {
			done, err = r.throughDevice(ctx, d, own)
		}
		if err == nil || !errors.Is(err, errRefused) {
			return err
		}
		r.operator = offload.HostSide
		r.refuse(gpus)
	}
	return r.throughHost(ctx, d, done)
}

// launchOther is the rest of vote for a collective other than allreduce and reduce. What
// one launcher cannot do is left to a schedule.
func (r *Reducer) launchOther(ctx context.Context, d *offload.Device, gpus uint32, possible bool) error {
	if !possible {
		return ErrDeclined
	}
	r.operator = offload.DeviceSide
	err := r.launch(ctx, d, r.group.Call.Dst, r.group.Call.Src)
	if err != nil && errors.Is(err, errRefused) {
		r.refuse(gpus)
		return ErrDeclined
	}
	return err
}

// tally returns what the call costs by either operator, and a checksum of the ranks' GPUs.
func (r *Reducer) tally() (costs costmodel.Costs, gpus uint32) {
	posts := r.board.Posts()
	for _, s := range posts {
		b := ballotIn(s)
		costs.Host, costs.Device = max(costs.Host, b.costs.Host), max(costs.Device, b.costs.Device)
		if b.backend != ballotIn(posts[0]).backend {
			costs.Device = math.Inf(1)
		}
		gpus = crc32.Update(gpus, crc32.IEEETable, b.gpu[:])
	}
	if r.refused[gpus] {
		costs.Device = math.Inf(1)
	}
	return costs, gpus
}

// refuse remembers that the ranks cannot map each other's memory on these GPUs.
func (r *Reducer) refuse(gpus uint32) {
	if r.refused == nil {
		r.refused = map[uint32]bool{}
	}
	r.refused[gpus] = true
}
