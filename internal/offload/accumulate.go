package offload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

// hostTerms is how many terms in host memory are added between two checks.
const hostTerms = 128 << 10

// Accumulate adds the terms to sum on the side that p chooses, and waits for that. Between the pieces of long operands
// it calls check, and returns any error of that. After any other error sum is unchanged.
func Accumulate(p *Policy, sum *exact.Sum, t *Terms, check func() error) (Side, error) {
	if t.views[0].size == 0 {
		return HostSide, nil
	}
	d := DeviceFor(t.operands()...)
	if d != nil && p.Choose(d, d.describeTerms(t)) == DeviceSide {
		err := d.accumulate(DeviceSide, sum, t, check)
		if !errors.Is(err, driver.ErrOutOfMemory) || p.mode == settings.Device {
			return DeviceSide, err
		}
		p.warnOfFallback(d, err)
	}
	if slices.ContainsFunc(t.operands(), View.OnDevice) {
		return HostSide, d.accumulate(HostSide, sum, t, check)
	}
	width := t.kind.Width()
	for at, size := 0, t.views[0].size; ; {
		count := min(hostTerms, (size-at)/width)
		sum.Add(fold.Active(), t.kind, unsafe.Add(t.views[0].host, at), unsafe.Add(t.views[1].host, at), count)
		at += count * width
		if at == size {
			return HostSide, nil
		}
		if err := check(); err != nil {
			return HostSide, err
		}
	}
}

func (d *Device) describeTerms(t *Terms) costmodel.Reduction {
	m := d.Describe(t.kernel, t.views[0], t.operands())
	m.Factors, m.Dsts, m.PeerDsts = t.kind.Operands(), costmodel.PlaceCounts{}, 0
	return m
}

// accumulate is Accumulate for terms that need a stream.
func (d *Device) accumulate(side Side, sum *exact.Sum, t *Terms, check func() error) error {
	s, err := d.AcquireStream()
	if err != nil {
		return err
	}
	var part exact.Sum
	if err := cmp.Or(s.accumulate(side, &part, t, check), s.Release()); err != nil {
		return err
	}
	sum.Merge(&part)
	return nil
}

func (s *SyncStream) accumulate(side Side, sum *exact.Sum, t *Terms, check func() error) error {
	if err := s.begin(); err != nil {
		return err
	}
	w, byPlace := &s.work, &stagingForHost
	if side == DeviceSide {
		byPlace = &stagingForDevice
	}
	w.init(&s.streamCore, t.kernel, fold.Pass{}, nil, t.operands())
	defer w.dropOperands()
	if w.assignStaging(byPlace) {
		if err := s.prepare(w); err != nil {
			return err
		}
	}
	if side == DeviceSide {
		return s.accumulateOnDevice(w, t.kind, sum, check)
	}
	return s.accumulateOnHost(w, t.kind, sum, check)
}

// factors returns where the working side finds a piece of x and of y.
func (w *work) factors(piece int) (x, y View) {
	return w.location(&w.operands[0], piece), w.location(&w.operands[len(w.operands)-1], piece)
}

// accumulateOnHost has the device copy its operands to slabs, while the host adds earlier ones.
func (s *SyncStream) accumulateOnHost(w *work, kind exact.Terms, sum *exact.Sum, check func() error) error {
	download := func(piece int) error { return w.stage(byDevice, true, piece, s.deviceCopy) }
	return s.pipeline(w.pieces(), check, download, func(piece int) error {
		err := w.fillSlab(piece)
		if err == nil {
			x, y := w.factors(piece)
			sum.Add(fold.Active(), kind, x.host, y.host, w.elements(piece))
		}
		return err
	})
}

// accumulateOnDevice has the host copy the operands that the device cannot reach to slabs, while kernels add
// earlier ones. Each kernel writes its sum to pinned memory.
func (s *SyncStream) accumulateOnDevice(w *work, kind exact.Terms, sum *exact.Sum, check func() error) error {
	results, err := s.Scratch(PinnedScratch, depth*driver.SumSize)
	if err = cmp.Or(err, s.ensureExactState()); err != nil {
		return err
	}
	result := func(piece int) View { return results.Range(piece%depth*driver.SumSize, driver.SumSize) }
	launch := func(piece int) error {
		if err := w.fillSlab(piece); err != nil {
			return err
		}
		for i := range w.operands {
			if v := w.location(&w.operands[i], piece); v.Kind() == driver.PinnedMemory {
				s.counters.up.Add(int64(v.size))
			}
		}
		s.counters.down.Add(int64(driver.SumSize))
		s.counters.deviceFolds.Add(1)
		x, y := w.factors(piece)
		return s.drv.Accumulate(driver.Accumulation{
			Terms: kind, X: x.Addr(), Y: y.Addr(), Count: w.elements(piece), Sum: result(piece).Addr(), State: s.exactState.Addr(),
		})
	}
	return s.pipeline(w.pieces(), check, launch, func(piece int) error {
		sum.Merge((*exact.Sum)(result(piece).host))
		return nil
	})
}

func (s *SyncStream) ensureExactState() error {
	if s.exactState.size > 0 {
		return nil
	}
	state, err := s.device.alloc(driver.DeviceMemory, driver.AccumulateStateSize)
	if err != nil {
		return err
	}
	s.counters.staging.Add(int64(state.size))
	s.outgrown, s.exactState = append(s.outgrown, state), state
	return s.failOn(s.drv.Fill(state.Addr(), 0, 1, state.size))
}

// pipeline calls queue for each piece, and finish once the device has done what that queued. Up to depth pieces
// are between the two. It stops early if check fails.
func (s *SyncStream) pipeline(pieces int, check func() error, queue, finish func(piece int) error) (err error) {
	last := pieces - 1 // it needs no mark, since nothing is queued behind it
	for i := 0; i < pieces+depth && err == nil; i++ {
		switch old := i - depth; {
		case old == last:
			err = s.Wait()
		case old >= 0:
			err = poll(context.Background(), s.marks[old%depth])
		}
		if i >= depth && err == nil {
			err = finish(i - depth)
		}
		if i >= depth && i <= last && err == nil {
			err = check()
		}
		if i <= last && err == nil {
			err = queue(i)
		}
		if i < last && err == nil {
			_, err = s.mark(i % depth)
		}
	}
	return err
}
