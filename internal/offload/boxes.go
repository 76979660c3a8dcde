package offload

import (
	"cmp"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
)

// Box is a strided copy. Its views begin with its first bytes, and hold all of them.
type Box struct {
	Dst, Src View
	strided.Shape
}

// CopyBoxes carries out some copies, and waits for them. Either none of their memory is on a device, or all is resident on one.
// No byte that one of them writes is read or written by another, or read by itself.
func CopyBoxes(boxes []Box) error {
	if len(boxes) == 0 || !boxes[0].Dst.OnDevice() {
		for i := range boxes {
			b := &boxes[i]
			b.Copy(b.Dst.Bytes(), b.Src.Bytes())
		}
		return nil
	}
	s, err := boxes[0].Dst.Device().AcquireStream()
	if err != nil {
		return err
	}
	return cmp.Or(s.copyBoxes(boxes...), s.Release())
}

// copyBoxes queues the copies, as one kernel if they are within a kernel's limits.
func (s *SyncStream) copyBoxes(boxes ...Box) error {
	if err := s.begin(); err != nil {
		return err
	}
	s.boxes = s.boxes[:0]
	for _, b := range boxes {
		s.counters.within.Add(int64(b.Bytes()))
		if err := s.addBox(driver.Box{Dst: b.Dst.Addr(), Src: b.Src.Addr(), Shape: b.Shape}); err != nil {
			return err
		}
	}
	return s.launchBoxes()
}

// addBox adds a box to s.boxes, in parts if it has too many axes, and launches those whenever they fill a kernel.
func (s *SyncStream) addBox(b driver.Box) (err error) {
	if len(b.Axes) > driver.MaxBoxAxes {
		a, inner := b.Outer()
		for i := 0; i < a.Count && err == nil; i++ {
			err = s.addBox(driver.Box{Dst: b.Dst + driver.Addr(i*a.Dst), Src: b.Src + driver.Addr(i*a.Src), Shape: inner})
		}
		return err
	}
	if len(s.boxes) == driver.MaxBoxes {
		err = s.launchBoxes()
	}
	s.boxes = append(s.boxes, b)
	return err
}

func (s *SyncStream) launchBoxes() error {
	s.counters.deviceFolds.Add(1)
	boxes := s.boxes
	s.boxes = s.boxes[:0]
	return s.drv.CopyBoxes(boxes)
}

// CopyBox is Copy for a box, in any memory. Its sides may overlap.
func CopyBox(b Box) error {
	dstSpan, srcSpan := b.Spans()
	b.Dst, b.Src = b.Dst.Range(0, dstSpan), b.Src.Range(0, srcSpan)
	overlaps, _ := Overlap(b.Dst, b.Src)
	onHost := !b.Dst.OnDevice() && !b.Src.OnDevice()
	switch {
	case len(b.Axes) == 0:
		return Copy(b.Dst, b.Src)
	case !overlaps && (onHost || b.Dst.OnDevice() && b.Dst.Device().Holds(b.Src)):
		return CopyBoxes([]Box{b})
	}
	pack, unpack := b.Halves()
	if overlaps || len(pack.Axes) > 0 {
		return beside(b.Src, b.Bytes(), func(packed View) error {
			if err := CopyBoxes([]Box{{packed, b.Src, pack}}); err != nil {
				return err
			}
			return CopyBox(Box{b.Dst, packed, unpack})
		})
	}
	return beside(b.Dst, b.Bytes(), func(packed View) error {
		if err := Copy(packed, b.Src); err != nil {
			return err
		}
		return CopyBoxes([]Box{{b.Dst, packed, unpack}})
	})
}

// beside calls use with a temporary that is on the device of v, or else on the host.
func beside(v View, size int, use func(temporary View) error) error {
	if !v.OnDevice() {
		return use(BytesView(make([]byte, size)))
	}
	s, err := v.Device().AcquireStream()
	if err != nil {
		return err
	}
	temporary, err := s.Alloc(size)
	if err == nil {
		err = cmp.Or(s.Wait(), use(temporary), s.Free(temporary))
	}
	return cmp.Or(err, s.Release())
}
