package offload

import (
	"cmp"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// FitsOneKernel reports whether a driver can do several folds of this many sources at once.
func FitsOneKernel(k *fold.Kernel, sources int) bool {
	return k.Program == nil && sources <= driver.MaxOperands
}

// FoldParts queues giving each destination the fold of one part of all sources, on the device side. All are
// resident there, no part is empty, and there are no more parts than sources. A destination either is its
// own part of a source or overlaps no part.
func (s *SyncStream) FoldParts(k *fold.Kernel, dsts, srcs []View, parts []driver.Part) (err error) {
	if len(parts) > 1 && FitsOneKernel(k, len(srcs)) {
		if err := s.beginKernel(dsts, srcs); err != nil {
			return err
		}
		return s.drv.FoldParts(k, s.addrs[:len(dsts)], s.addrs[len(dsts):], parts)
	}
	defer func() { clear(s.views) }()
	for i, p := range parts {
		s.views = s.views[:0]
		for _, src := range srcs {
			s.views = append(s.views, src.Range(p.First*k.Type.Size, p.Count*k.Type.Size))
		}
		err = cmp.Or(err, s.Fold(DeviceSide, k, fold.Pass{Ranks: len(srcs)}, dsts[i:i+1], s.views))
	}
	return err
}

// Scan queues giving destination i the fold of sources 0 to i, on the device side. All are resident there, and
// have one size that is not 0. Destination i either is source i or i+1, or overlaps none.
func (s *SyncStream) Scan(k *fold.Kernel, dsts, srcs []View) (err error) {
	if FitsOneKernel(k, len(srcs)) {
		if err := s.beginKernel(dsts, srcs); err != nil {
			return err
		}
		return s.drv.Scan(k, s.addrs[:len(dsts)], s.addrs[len(dsts):], srcs[0].size/k.Type.Size)
	}
	// From the last down, so that a source is read before it is overwritten.
	for i := range slices.Backward(dsts) {
		err = cmp.Or(err, s.Fold(DeviceSide, k, fold.Pass{Ranks: i + 1}, dsts[i:i+1], srcs[:i+1]))
	}
	return err
}

// beginKernel starts an operation of one kernel, and leaves the addresses of its operands in s.addrs.
func (s *SyncStream) beginKernel(dsts, srcs []View) error {
	if err := s.begin(); err != nil {
		return err
	}
	s.addrs = s.addrs[:0]
	s.addAddrs(dsts)
	s.addAddrs(srcs)
	s.counters.deviceFolds.Add(1)
	return nil
}
