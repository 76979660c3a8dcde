package offload

import (
	"slices"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

var (
	stagingForDevice = [costmodel.Places]staging{costmodel.Pageable: byHost, costmodel.Foreign: byHost}
	stagingForHost   = [costmodel.Places]staging{costmodel.Resident: byDevice, costmodel.Foreign: byHost}
)

// onDevice queues w on the device side. The host stages the operands that the device cannot
// reach, one slab at a time, while the device works on earlier slabs.
func (s *streamCore) onDevice(w *work) error {
	if !w.assignStaging(&stagingForDevice) {
		return s.devicePiece(w, 0)
	}
	if err := s.prepare(w); err != nil {
		return err
	}
	return s.failOn(s.feedDevice(w))
}

func (s *streamCore) feedDevice(w *work) error {
	fills, empties, n := w.stages(byHost, true), w.stages(byHost, false), w.pieces()
	var start mark
	var err error
	if fills {
		if start, err = s.host.firstMark(); err != nil {
			return err
		}
	}
	var done [depth]mark
	for i := range n + depth - 1 {
		if i < n {
			if fills {
				if err := s.host.run(task{start, (*work).fillSlab, w, i}); err != nil {
					return err
				}
				start = 0
			}
			if fills || i >= depth {
				if err := s.host.await(); err != nil {
					return err
				}
			}
			if err := s.devicePiece(w, i); err != nil {
				return err
			}
			if empties || i+depth < n {
				if done[i%depth], err = s.host.mark(i % depth); err != nil {
					return err
				}
			}
		}
		// If no result is staged, this task only delays the slab's reuse until the device has
		// read it.
		if old := i - (depth - 1); old >= 0 && (empties || old+depth < n) {
			if err := s.host.run(task{done[old%depth], (*work).emptySlab, w, old}); err != nil {
				return err
			}
		}
	}
	if empties {
		return s.host.await()
	}
	return nil
}

func (s *streamCore) devicePiece(w *work, piece int) error {
	if w.kernel == nil {
		return s.deviceCopy(w.location(&w.operands[0], piece), w.location(&w.operands[1], piece))
	}
	s.located = w.locate(s.located[:0], piece)
	defer clear(s.located)
	s.addrs = s.addrs[:0]
	for i, v := range s.located {
		s.addrs = append(s.addrs, v.Addr())
		switch {
		case v.Kind() != driver.PinnedMemory:
		case i < w.dsts:
			s.counters.down.Add(int64(v.size))
		default:
			s.counters.up.Add(int64(v.size))
		}
	}
	if anyList(s.located...) {
		return s.foldLists(w.kernel, w.pass, s.located[:w.dsts], s.located[w.dsts:])
	}
	s.counters.deviceFolds.Add(1)
	return s.drv.Fold(w.kernel, w.pass, s.addrs[:w.dsts], s.addrs[w.dsts:], w.elements(piece))
}

func (s *streamCore) deviceCopy(dst, src View) error {
	s.counters.copied(dst, src)
	if anyList(dst, src) {
		return s.copyList(dst, src)
	}
	return s.drv.Copy(dst.Addr(), src.Addr(), src.size)
}

// onHost queues the fold w on the host side. The device copies the operands in device memory to
// and from slabs, one at a time, while the host works on earlier slabs.
func (s *streamCore) onHost(w *work) error {
	if !w.assignStaging(&stagingForHost) {
		return s.runOnHost(w, (*work).foldPiece)
	}
	if err := s.prepare(w); err != nil {
		return err
	}
	return s.failOn(s.feedHost(w))
}

func (s *streamCore) feedHost(w *work) error {
	var ready [depth]mark
	n := w.pieces()
	for i := range n + depth - 1 {
		if i < n {
			err := w.stage(byDevice, true, i, s.deviceCopy)
			if err == nil {
				ready[i%depth], err = s.host.mark(i % depth)
			}
			if err != nil {
				return err
			}
		}
		if old := i - (depth - 1); old >= 0 {
			if err := s.host.run(task{ready[old%depth], (*work).foldPiece, w, old}); err != nil {
				return err
			}
			if err := s.host.await(); err != nil {
				return err
			}
			if err := w.stage(byDevice, false, old, s.deviceCopy); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare allocates all the memory that w needs before any of it is queued, so that running out
// of memory leaves the stream usable.
func (s *streamCore) prepare(w *work) (err error) {
	if err := s.host.reserve(); err != nil {
		return err
	}
	w.slabs, err = s.slabs(w.split())
	return err
}

// slabSizes are the steps by which a stream's slabs grow. The last holds a full pipeline.
var slabSizes = [...]int{256 << 10, 1 << 20, 4 << 20, depth*costmodel.SlabSize(1<<30) + 1<<20}

// slabs returns size bytes of pinned memory. A buffer that has become too small is kept until the
// stream closes, because releasing it may wait for all the device's streams, and queuing must
// never wait.
func (s *streamCore) slabs(size int) (View, error) {
	if old := s.slabMemory; size > old.size {
		grown := max(size, 2*old.size) // for elements that are larger than a slab
		if i, _ := slices.BinarySearch(slabSizes[:], size); i < len(slabSizes) {
			grown = slabSizes[i]
		}
		v, err := s.device.alloc(driver.PinnedMemory, grown)
		if err != nil {
			return View{}, err
		}
		s.counters.staging.Add(int64(grown))
		s.outgrown = append(s.outgrown, old)
		s.slabMemory = v
	}
	return s.slabMemory.Range(0, size), nil
}
