package offload

import (
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// detourPiece is how much of each operand takes a detour at a time.
const detourPiece = 8 << 20

// detours is the state with which a Stream has work done by devices whose memory it cannot reach. That work is queued
// at once on a stream of the other device, and host functions order the two streams.
type detours struct {
	mu      sync.Mutex
	streams map[*Device]*Stream
	memory  View // pinned, for the pieces of operands
}

func (d *Device) cannotReach(v View) bool {
	if v.IsList() {
		return slices.ContainsFunc(v.owner.list.samples, d.cannotReach)
	}
	return v.size > 0 && v.OnDevice() && d.place(v) != costmodel.Resident
}

// Reaches reports whether the stream can copy all of the views.
func (s *Stream) Reaches(views ...View) bool {
	return !slices.ContainsFunc(views, s.device.cannotReach)
}

// Detour is for work on views of which s cannot copy some. It calls queue with a stream that can, and what that queues
// is ordered as if it were on s. If no one device reaches them all, queue gets copies in host memory in place of
// some, which are copied back if they are written.
func (s *Stream) Detour(views []View, written func(i int) bool, queue func(*Stream, []View) error) error {
	return s.On(DeviceFor(views...), func(s *Stream) (err error) {
		reached := slices.Clone(views)
		for i, v := range views {
			if s.device.cannotReach(v) && err == nil {
				reached[i] = BytesView(make([]byte, v.size))
				err = s.Copy(reached[i], v)
			}
		}
		if err == nil {
			err = queue(s, reached)
		}
		for i, v := range views {
			if reached[i] != v && written(i) && err == nil {
				err = s.failOn(s.Copy(v, reached[i]))
			}
		}
		return err
	})
}

// On calls queue with a stream of d. What it queues is ordered as if it were on s.
func (s *Stream) On(d *Device, queue func(*Stream) error) error {
	if d == s.device {
		return queue(s)
	}
	s.detours.mu.Lock()
	defer s.detours.mu.Unlock()
	return s.detour(d, queue)
}

// detour is On for a caller that holds the lock.
func (s *Stream) detour(d *Device, queue func(*Stream) error) (err error) {
	other := s.detours.streams[d]
	if other == nil || other.guard.Closed() || other.failed() != nil && s.failed() == nil && s.recovered.Load() != nil {
		if other, err = d.NewStream(); err != nil {
			return err
		}
		if s.detours.streams == nil {
			s.detours.streams = map[*Device]*Stream{}
		}
		s.detours.streams[d] = other
	}
	if err := handOver(s, other); err != nil {
		return err
	}
	if err := queue(other); err != nil {
		_ = s.failOn(other.failed()) // err says the same
		return err
	}
	return s.failOn(handOver(other, s))
}

// handOver makes later work on one stream wait for the work so far on another, and fail with it.
func handOver(from, to *Stream) error {
	reached := make(chan error, 1)
	err := from.CallFunc(func(failure error) error {
		reached <- failure
		return nil
	})
	if err != nil {
		return err
	}
	return to.CallFunc(func(error) error { return <-reached })
}

type plainHostFunc func(streamFailure error) error

func (f plainHostFunc) Call(_ *Relay, streamFailure error) error { return f(streamFailure) }

// CallFunc is Call for a plain function.
func (s *Stream) CallFunc(f func(streamFailure error) error) error { return s.Call(plainHostFunc(f)) }

// Call queues a host function that has no operands.
func (s *Stream) Call(f HostFunc) error {
	o, err := s.Begin()
	if err != nil {
		return err
	}
	defer o.End()
	if err := o.Reserve(nil); err != nil {
		return err
	}
	return o.Call(f, nil)
}

// throughHost queues a copy or a fold of which some operands are out of the stream's reach, piece by piece. The first
// operand is the destination. queue gets those of a piece, with host memory in place of the unreachable ones.
func (s *Stream) throughHost(operands []View, width int, queue func(operands []View) error) (err error) {
	s.detours.mu.Lock()
	defer s.detours.mu.Unlock()
	size := operands[0].size
	step := min(max(detourPiece/width, 1)*width, size)
	stride := roundUp(step, blockAlign)
	memory, err := s.detourMemory(stride * len(operands))
	if err != nil {
		return err
	}
	copyBy := func(owner, dst, src View) error {
		return s.detour(owner.Device(), func(other *Stream) error { return other.Copy(dst, src) })
	}
	for at := 0; at < size && err == nil; at += step {
		n, piece := min(step, size-at), make([]View, len(operands))
		for i, v := range operands {
			piece[i] = v.Range(at, n)
			if s.device.cannotReach(v) {
				piece[i] = memory.Range(i*stride, n)
			}
			if s.device.cannotReach(v) && i > 0 && err == nil {
				err = copyBy(v, piece[i], v.Range(at, n))
			}
		}
		if err == nil {
			err = queue(piece)
		}
		if dst := operands[0]; s.device.cannotReach(dst) && err == nil {
			err = copyBy(dst, dst.Range(at, n), piece[0])
		}
	}
	return s.failOn(err)
}

func (s *Stream) detourMemory(size int) (View, error) {
	if err := s.begin(); err != nil {
		return View{}, err
	}
	defer s.end()
	if _, err := s.ensureGate(); err != nil || size <= s.detours.memory.size {
		return s.detours.memory, err
	}
	v, err := s.device.alloc(driver.PinnedMemory, max(size, 2*s.detours.memory.size))
	if err == nil {
		s.counters.staging.Add(int64(v.size))
		s.outgrown, s.detours.memory = append(s.outgrown, v), v
	}
	return v, err
}

// close closes the other streams, for whose work the stream has waited.
func (t *detours) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, other := range t.streams {
		_ = other.close() // its failure is also the stream's
	}
	t.streams = nil
}
