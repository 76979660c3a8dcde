package offload

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// maxOverlapTemp bounds the temporary of a copy between overlapping ranges of device memory.
const maxOverlapTemp = 8 << 20

// Copy copies src to dst, which has the same size, and waits for that. They may overlap.
func Copy(dst, src View) error {
	some, all := Overlap(dst, src)
	switch {
	case src.size == 0 || all:
		return nil
	case some && dst.host != nil && (!dst.OnDevice() || !src.OnDevice()):
		copy(dst.Bytes(), src.Bytes())
		return nil
	case !dst.OnDevice() && !src.OnDevice():
		for to, from := range pairs(dst, src) {
			hostCopy(to.host, from.host, from.size)
		}
		return nil
	}
	s, err := DeviceFor(dst, src).AcquireStream()
	if err != nil {
		return err
	}
	return cmp.Or(s.Copy(dst, src), s.Release())
}

// Copy queues copying src to dst, which has the same size. They may overlap.
func (s *Stream) Copy(dst, src View) error {
	if d := s.device; d.cannotReach(dst) || d.cannotReach(src) {
		return s.copyUnreachable(dst, src)
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	if err := s.recordUse(dst, src); err != nil {
		return err
	}
	return s.queueCopy(dst, src)
}

// copyUnreachable has another device do the copy, or each side's device its half.
func (s *Stream) copyUnreachable(dst, src View) error {
	if anyList(dst, src) {
		return copyParts(dst, src, s.Copy)
	}
	if d := DeviceFor(dst, src); !d.cannotReach(dst) && !d.cannotReach(src) {
		return s.On(d, func(other *Stream) error { return other.Copy(dst, src) })
	}
	return s.throughHost([]View{dst, src}, 1, func(piece []View) error { return s.Copy(piece[0], piece[1]) })
}

func (s *Stream) queueCopy(dst, src View) error {
	if nothingToCopy(dst, src) {
		return nil
	}
	if s.device.isMixed(dst) || s.device.isMixed(src) {
		return copyParts(dst, src, s.queueCopy)
	}
	return s.copy(s.newWork(), dst, src)
}

// copyParts copies to or from a list with one copy for each part.
func copyParts(dst, src View, queueCopy func(dst, src View) error) error {
	for to, from := range pairs(dst, src) {
		if err := queueCopy(to, from); err != nil {
			return err
		}
	}
	return nil
}

func nothingToCopy(dst, src View) bool {
	_, same := Overlap(dst, src)
	return src.size == 0 || same
}

// copy queues a copy, and describes it in w. The caller has checked nothingToCopy.
func (s *streamCore) copy(w *work, dst, src View) error {
	some, _ := Overlap(dst, src)
	w.init(s, nil, fold.Pass{}, []View{dst}, []View{src})
	to, from := w.operands[0].place == costmodel.Resident, w.operands[1].place == costmodel.Resident
	switch {
	case some && to && from:
		return s.copyOverlapping(dst, src)
	case !some && !to && !from && s.host.captured() && w.operands[0].place == costmodel.Pinned && w.operands[1].place == costmodel.Pinned:
	case some || !to && !from:
		return s.runOnHost(w, (*work).copyWhole)
	}
	return s.onDevice(w)
}

// copyOverlapping copies between overlapping ranges of device memory. It goes in pieces, starting
// at the end where no unread byte is overwritten. Pieces that are no longer than the distance
// between the ranges need no temporary.
func (s *streamCore) copyOverlapping(dst, src View) (err error) {
	ahead, _ := distance(src, dst)
	step := max(ahead, -ahead)
	var temp View
	if step < min(maxOverlapTemp, src.size/2) {
		step = min(maxOverlapTemp, src.size)
		if temp, err = s.host.allocPooled(step); err != nil {
			return err
		}
		defer func() {
			if temp.owner.markFreed() { // or else its device is closing, and frees it
				s.host.freePooled(temp.owner)
			}
		}()
	}
	for done := 0; done < src.size; done += step {
		size, at := min(step, src.size-done), done
		if ahead > 0 {
			at = src.size - done - size
		}
		from := src.Range(at, size)
		if temp.size > 0 {
			if err := s.deviceCopy(temp.Range(0, size), from); err != nil {
				return err
			}
			from = temp.Range(0, size)
		}
		if err := s.deviceCopy(dst.Range(at, size), from); err != nil {
			return err
		}
	}
	return nil
}

// Fill queues filling dst with copies of element.
func (s *Stream) Fill(dst View, element []byte) error {
	if s.device.cannotReach(dst) {
		own := bytes.Clone(element) // so that the caller's does not escape to the heap
		return s.On(dst.Device(), func(other *Stream) error { return other.Fill(dst, own) })
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	if err := s.recordUse(dst); err != nil || dst.size == 0 {
		return err
	}
	return s.fill(dst, element, s.queueCopy)
}

// fill queues filling dst, which is not empty. It uses the driver's fill if the element repeats a
// pattern of up to four bytes, and otherwise the stream's copies.
func (s *streamCore) fill(dst View, element []byte, queueCopy func(dst, src View) error) error {
	if s.device.place(dst) == costmodel.Resident {
		for _, width := range [...]int{4, 2, 1} {
			if len(element)%width == 0 && int(dst.Addr())%width == 0 && bytes.Equal(element[width:], element[:len(element)-width]) {
				var word [4]byte
				copy(word[:], element[:width])
				return s.drv.Fill(dst.Addr(), binary.LittleEndian.Uint32(word[:]), width, dst.size/width)
			}
		}
	}
	// Copy the first elements from the host, and then keep doubling the filled part.
	const seedSize = 64 << 10
	seed := bytes.Repeat(element, max(min(dst.size, seedSize)/len(element), 1))
	var err error
	if p := s.device.place(dst); s.host.captured() && (p == costmodel.Resident || p == costmodel.Pinned) {
		seed = seed[:len(element)] // a graph cannot read Go memory, so each byte is a fill
		for i := 0; i < len(seed) && err == nil; i++ {
			err = s.drv.Fill(dst.Addr()+driver.Addr(i), uint32(seed[i]), 1, 1)
		}
	} else {
		err = queueCopy(dst.Range(0, len(seed)), BytesView(seed))
	}
	for done := len(seed); done < dst.size && err == nil; done *= 2 {
		size := min(done, dst.size-done)
		err = queueCopy(dst.Range(done, size), dst.Range(0, size))
	}
	return err
}

// Prefetch queues migrating managed memory to the stream's device, or to the host.
func (s *Stream) Prefetch(v View, toHost bool) error {
	if err := s.device.checkManaged(v); err != nil {
		return err
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	if s.capture != 0 {
		return notCapturable("a prefetch")
	}
	if err := s.recordUse(v); err != nil || v.size == 0 {
		return err
	}
	return s.drv.Prefetch(v.Addr(), v.size, toHost)
}

// Advise tells v's device how the managed memory v will be used.
func Advise(v View, advice driver.Advice) error {
	d := v.Device()
	if err := d.checkManaged(v); err != nil || v.size == 0 {
		return err
	}
	if !d.guard.Acquire() {
		return ErrClosed
	}
	defer d.guard.Release()
	return d.drv.Advise(v.Addr(), v.size, advice)
}

func (d *Device) checkManaged(v View) error {
	if v.Kind() != driver.ManagedMemory {
		return errors.New("buffer is not managed memory")
	}
	if !d.sameContext(v.Device()) {
		return fmt.Errorf("buffer is managed by %v, which %v cannot reach", v.Device(), d)
	}
	return v.Readable()
}
