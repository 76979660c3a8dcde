package offload

import (
	"cmp"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// Fold queues a fold by the given operator. The operands hold equally many elements,
// and a destination overlaps a source only by being the same bytes. The host stands in
// for a device that cannot load a defined operator yet.
func (s *Stream) Fold(by Side, k *fold.Kernel, pass fold.Pass, dsts, srcs []View) error {
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	if err := cmp.Or(s.recordUse(dsts...), s.recordUse(srcs...)); err != nil || srcs[0].size == 0 {
		return err
	}
	if by == DeviceSide && k.Program != nil {
		if ready, err := s.device.drv.Load(k); err != nil {
			return fmt.Errorf("operator %q: %w", k.Name, err)
		} else if !ready {
			by = HostSide
		}
	}
	w := s.newWork(k, pass, dsts, srcs)
	defer s.clearWork()
	if by == DeviceSide {
		return s.onDevice(w)
	}
	return s.onHost(w)
}

// Describe tells the model about a local fold, as d sees it.
func (d *Device) Describe(k *fold.Kernel, dst View, srcs []View) costmodel.Message {
	m := costmodel.Message{Kernel: k, Bytes: dst.size}
	m.Dsts[d.place(dst)]++
	for _, v := range srcs {
		m.Srcs[d.place(v)]++
	}
	return m
}

// Reduce queues folding srcs into dst, by the operator that p chooses.
func (s *Stream) Reduce(p *Policy, k *fold.Kernel, dst View, srcs []View) error {
	by := HostSide
	if dst.size > 0 {
		var err error
		if by, err = p.Choose(s.device, s.device.Describe(k, dst, srcs)); err != nil {
			return err
		}
	}
	return s.Fold(by, k, fold.Pass{Ranks: len(srcs)}, []View{dst}, srcs)
}

// Reduce folds srcs into dst by the operator that p chooses, and waits for that.
func Reduce(p *Policy, k *fold.Kernel, dst View, srcs []View) (Side, error) {
	if dst.size == 0 {
		return HostSide, nil
	}
	var few [8]View
	all := append(append(few[:0], dst), srcs...)
	d, by, pass := DeviceFor(all...), HostSide, fold.Pass{Ranks: len(srcs)}
	needsDevice := slices.ContainsFunc(all, View.OnDevice)
	if d != nil {
		// A device that cannot be measured does not stop work that can do without it.
		var err error
		if by, err = p.Choose(d, d.Describe(k, dst, srcs)); err != nil && needsDevice {
			return by, err
		}
	}
	if by == HostSide && !needsDevice {
		pointers := make([]unsafe.Pointer, len(all))
		for i, v := range all {
			pointers[i] = v.host
		}
		hostFold(k, pass, pointers[:1], pointers[1:], dst.size/k.Type.Size)
		return by, nil
	}
	s, err := d.AcquireStream()
	if err != nil {
		return by, err
	}
	return by, cmp.Or(s.Fold(by, k, pass, all[:1], srcs), s.Release())
}
