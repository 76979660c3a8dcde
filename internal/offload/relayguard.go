package offload

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The relay of a guarded staging may access the memory of other processes, which it does only with kernels under a guard.
// It has one more step at each end, so that all its device work lies between the host's calls of Begin and End. If the
// host function fails without having called Begin, the kernels do nothing.

// NewGuardedStaging is NewStaging for a staging that is guarded. The steps are a whole number of elements.
func NewGuardedStaging(step, dstStep int) *Staging {
	return &Staging{step: step, dstStep: dstStep, steps: 1, guarded: true}
}

// AddSources adds a block that starts as a copy of one source, or as the partial results of several under k. They are
// resident on the device, and may be the memory of other processes.
func (g *Staging) AddSources(k *fold.Kernel, srcs []View) {
	if len(srcs) == 1 {
		g.add(stagedBlock{step: g.step, srcs: srcs}, srcs[0].size)
		return
	}
	widened := func(bytes int) int { return bytes / k.Type.Size * k.PartialSize }
	g.add(stagedBlock{step: widened(g.step), kernel: k, srcs: srcs}, widened(srcs[0].size))
}

// AddDestinations adds a block that is copied afterwards to own, which is memory of this process or empty, and to others,
// which may be that of other processes. All are resident on the device.
func (g *Staging) AddDestinations(own View, others []View) {
	g.add(stagedBlock{step: g.dstStep, dst: own, dsts: others}, max(own.size, cmp.Or(others...).size))
}

// lead returns how many steps a relay has before those of the staging, and as many after them.
func (g *Staging) lead() int {
	if g.guarded {
		return 1
	}
	return 0
}

func (g *Staging) relaySteps() int { return g.steps + 2*g.lead() }

// useGuard gives the relay a guard, whose words are pinned and whose state is on the device.
func (r *Relay) useGuard(words, state View) {
	r.abort = &(*driver.GuardWords)(words.host).Abort
	if state.size > 0 {
		r.guard = driver.Guard{Words: words.Addr(), State: state.Addr(), Ranks: 1}
	}
}

// Begin lets the device start on a guarded staging.
func (r *Relay) Begin() {
	if r.guarded {
		r.abort.Store(0)
		r.Release(0)
	}
}

// kernelGrace is how long End waits for kernels on a stream that has failed, whose device may never run them.
const kernelGrace = 20 * time.Millisecond

// End lets the device finish a guarded staging, and waits for that. With abort, or once the stream has failed, the
// kernels that are left do nothing.
func (r *Relay) End(abort bool) (err error) {
	if !r.guarded {
		return nil
	}
	if abort {
		r.abort.Store(1)
	}
	r.Release(r.steps)
	if err = poll(context.Background(), (*relayEnd)(r)); err != nil {
		r.abort.Store(1)
		deadline := backoff.Now() + kernelGrace
		_ = poll(context.Background(), condition(func() bool { // cannot fail
			ended, _ := r.hasReached(r.steps - 1)
			return ended || backoff.Now() > deadline
		}))
	}
	return err
}

type relayEnd Relay

func (r *relayEnd) Done() (bool, error) { return (*Relay)(r).hasReached(r.steps - 1) }

// stepOf returns the bytes that a step covers of v, which are none if v ends before it.
func stepOf(v View, step, stepSize int) View {
	offset := min(step*stepSize, v.size)
	return v.Range(offset, min(stepSize, v.size-offset))
}

// stepKernels is what a Stream needs to queue the kernels of one step.
type stepKernels struct {
	recording Recording
	moves     Moves
	views     []View
}

func (r *Relay) kernels() *stepKernels {
	s := r.stream
	if s.stepKernels == nil {
		s.stepKernels = new(stepKernels)
	}
	return s.stepKernels
}

// partsOf returns a step of each of some views. They are valid until its next call.
func (r *Relay) partsOf(views []View, step, stepSize int) []View {
	k := r.kernels()
	k.views = k.views[:0]
	for _, v := range views {
		k.views = append(k.views, stepOf(v, step, stepSize))
	}
	return k.views
}

// foldStep queues the kernels that fold or copy a step's sources to its slab.
func (r *Relay) foldStep(step int) error {
	if !r.guarded {
		return nil
	}
	k := r.kernels()
	defer k.moves.Reset()
	recorded, copied := k.recording.Reset(r.stream.device), 0
	for i, b := range r.blocks {
		srcs := r.partsOf(b.srcs, step, r.step)
		switch {
		case len(srcs) == 1:
			k.moves.Copy(srcs[0], r.Part(i, step*b.step, srcs[0].size))
			copied += srcs[0].size
		case len(srcs) > 1:
			dst := [...]View{r.Part(i, step*b.step, srcs[0].size/b.kernel.Type.Size*b.kernel.PartialSize)}
			if err := recorded.Fold(DeviceSide, b.kernel, fold.Pass{ToPartial: true, Ranks: len(srcs)}, dst[:], srcs); err != nil {
				return err
			}
			r.stream.counters.down.Add(int64(dst[0].size))
		}
	}
	return r.queueKernels(recorded, &r.stream.counters.down, copied)
}

// spreadStep queues the kernel that copies a step's result to the destinations that copyStep leaves.
func (r *Relay) spreadStep(step int) error {
	if !r.guarded {
		return nil
	}
	k := r.kernels()
	defer k.moves.Reset()
	fromSlab := 0
	for i, b := range r.blocks {
		src, dsts := stepOf(b.dst, step, b.step), r.partsOf(b.dsts, step, b.step)
		if b.dst.size == 0 && len(dsts) > 0 {
			src = r.Part(i, step*b.step, dsts[0].size)
			fromSlab += src.size
		}
		k.moves.Copy(src, dsts...)
	}
	return r.queueKernels(k.recording.Reset(r.stream.device), &r.stream.counters.up, fromSlab)
}

// queueKernels queues a step's moves after what has been recorded. So many of their bytes cross the bus, and are added to
// its counter.
func (r *Relay) queueKernels(recorded *SyncStream, bus *atomic.Int64, crossing int) error {
	k := r.kernels()
	if err := recorded.Move(&k.moves); err != nil {
		return err
	}
	bus.Add(int64(crossing))
	k.recording.counters.within.Add(int64(-crossing))
	return k.recording.queue(&r.stream.streamCore, r.guard)
}
