package offload

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// fold queues a fold of operands that are not empty, and describes it in w.
func (s *streamCore) fold(w *work, side Side, k *fold.Kernel, pass fold.Pass, dsts, srcs []View) error {
	if side == DeviceSide && s.device.info.Computes(k) != nil {
		side = HostSide
	}
	if side == DeviceSide && k.Program != nil {
		ready, err := s.device.loadDefined(k)
		if err != nil {
			return fmt.Errorf("operator %q: %w", k.Name, err)
		}
		if !ready {
			side = HostSide
		}
	}
	w.init(s, k, pass, dsts, srcs)
	if side == DeviceSide {
		return s.onDevice(w)
	}
	return s.onHost(w)
}

// Describe returns the cost model's description of a local fold, with the operands' places as d
// sees them.
func (d *Device) Describe(k *fold.Kernel, dst View, srcs []View) costmodel.Reduction {
	m := costmodel.Reduction{Kernel: k, Bytes: srcs[0].size}
	count := func(places *costmodel.PlaceCounts, peers *int, v View) {
		place := d.place(v)
		places[place]++
		if place == costmodel.Resident && v.Kind() == driver.DeviceMemory && v.Device() != d {
			*peers++
		}
	}
	count(&m.Dsts, &m.PeerDsts, dst)
	for _, v := range srcs {
		count(&m.Srcs, &m.PeerSrcs, v)
	}
	return m
}

// Reduce queues folding srcs into dst, on the side that p chooses.
func (s *Stream) Reduce(p *Policy, k *fold.Kernel, dst View, srcs []View) error {
	if s.device.cannotReach(dst) || slices.ContainsFunc(srcs, s.device.cannotReach) {
		return s.throughHost(append([]View{dst}, srcs...), k.Type.Size, func(piece []View) error { return s.Reduce(p, k, piece[0], piece[1:]) })
	}
	side := HostSide
	switch {
	case dst.size == 0:
	case !s.isCaptured():
		side = p.Choose(s.device, s.device.Describe(k, dst, srcs))
	case k.Code != fold.User: // only a kernel can be replayed
		side = DeviceSide
		if !s.device.CanLaunch(k) {
			return notCapturable(fmt.Sprintf("operator %q, which cannot be loaded while a stream is held", k.Name))
		}
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	if err := cmp.Or(s.recordUse(dst), s.recordUse(srcs...)); err != nil || dst.size == 0 {
		return err
	}
	return s.fold(s.newWork(), side, k, fold.Pass{Ranks: len(srcs)}, []View{dst}, srcs)
}

// Reduce folds srcs into dst on the side that p chooses, and waits for that.
func Reduce(p *Policy, k *fold.Kernel, dst View, srcs []View) (Side, error) {
	if dst.size == 0 {
		return HostSide, nil
	}
	var few [8]View
	all := append(append(few[:0], dst), srcs...)
	d, side, pass := DeviceFor(all...), HostSide, fold.Pass{Ranks: len(srcs)}
	needsDevice := slices.ContainsFunc(all, View.OnDevice)
	if d != nil {
		side = p.Choose(d, d.Describe(k, dst, srcs))
	}
	if side == HostSide && !needsDevice {
		new(Walk).foldOnHost(k, pass, all[:1], srcs)
		return side, nil
	}
	s, err := d.AcquireStream()
	if err != nil {
		return side, err
	}
	return side, cmp.Or(s.Fold(side, k, pass, all[:1], srcs), s.Release())
}
