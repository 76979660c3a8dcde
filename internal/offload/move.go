package offload

import (
	"math"
	"slices"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Moves is a list of copies that one kernel carries out, on memory that is resident on its device or pinned. A
// destination either is a source of its own copy or overlaps no other operand. The zero value is empty.
type Moves struct {
	list  []driver.Move
	views []View // the sources and then the destinations of each

	// These are reused for copies of lists.
	walk  Walk
	parts []View
}

// Reset empties the list, so that it keeps no memory alive.
func (m *Moves) Reset() {
	clear(m.views)
	m.list, m.views = m.list[:0], m.views[:0]
}

// Copy adds copying src to each of dsts, which have its size. src is read once.
func (m *Moves) Copy(src View, dsts ...View) {
	if !anyList(src) && !anyList(dsts...) {
		m.copy(src, dsts)
		return
	}
	m.parts = slices.DeleteFunc(append(m.parts[:0], dsts...), func(dst View) bool { return nothingToCopy(dst, src) })
	m.walk.Reset(1, 1, m.parts, []View{src})
	for size := m.walk.Next(math.MaxInt); size > 0; size = m.walk.Next(math.MaxInt) {
		for i := range m.parts {
			m.parts[i] = m.walk.heads[i].Range(0, size)
		}
		m.copy(m.walk.heads[len(m.parts)].Range(0, size), m.parts)
	}
	clear(m.parts)
}

func (m *Moves) copy(src View, dsts []View) {
	started := false
	for _, dst := range dsts {
		if nothingToCopy(dst, src) {
			continue
		}
		if !started || m.list[len(m.list)-1].Dsts == driver.MaxMoveDsts {
			m.list, m.views, started = append(m.list, driver.Move{Size: src.size, Srcs: 1}), append(m.views, src), true
		}
		m.list[len(m.list)-1].Dsts++
		m.views = append(m.views, dst)
	}
}

// Exchange adds copying each source to the destination of the same index, after both have been read. All four
// have one size.
func (m *Moves) Exchange(dsts, srcs [2]View) {
	if srcs[0].size > 0 {
		m.list = append(m.list, driver.Move{Size: srcs[0].size, Srcs: 2, Dsts: 2})
		m.views = append(m.views, srcs[0], srcs[1], dsts[0], dsts[1])
	}
}

// Bytes returns how many bytes the moves read and write.
func (m *Moves) Bytes() (n int) {
	for _, v := range m.views {
		n += v.size
	}
	return n
}

// Move queues the moves, as one kernel if they are within a kernel's limits.
func (s *SyncStream) Move(m *Moves) error {
	if len(m.list) == 0 {
		return nil
	}
	if err := s.begin(); err != nil {
		return err
	}
	s.moves, s.addrs = s.moves[:0], s.addrs[:0]
	at := 0
	for _, move := range m.list {
		views := m.views[at : at+move.Srcs+move.Dsts]
		at += len(views)
		if len(s.moves) == driver.MaxMoves || len(s.addrs)+len(views) > driver.MaxMoveOperands {
			if err := s.launchMoves(); err != nil {
				return err
			}
		}
		s.moves = append(s.moves, move)
		s.addAddrs(views)
		s.counters.within.Add(int64(move.Size * move.Dsts))
	}
	return s.launchMoves()
}

// launchMoves is queueMoves for the blocks of a collective, whose kernels are counted.
func (s *SyncStream) launchMoves() error {
	s.counters.deviceFolds.Add(1)
	return s.queueMoves()
}

// queueMoves queues s.moves on s.addrs as one kernel, and empties both. If that works, Done can rely on its notice.
func (s *SyncStream) queueMoves() error {
	err := s.drv.Move(s.moves, s.addrs)
	s.moves, s.addrs, s.moved = s.moves[:0], s.addrs[:0], 0
	if err == nil {
		s.moved = s.queued
	}
	return err
}

// isShortMove reports whether a copy within d's memory is best done by a move. That is slow unless it can
// access whole words.
func (d *Device) isShortMove(dst, src View) bool {
	own := func(v View) bool { return v.Kind() == driver.DeviceMemory && v.Device() == d && !v.IsList() }
	overlaps, _ := Overlap(dst, src)
	return src.size > 0 && src.size <= d.info.ShortMove && own(dst) && own(src) && !overlaps && (dst.Addr()-src.Addr())%4 == 0
}

// moveShort queues a copy for which isShortMove holds.
func (s *SyncStream) moveShort(dst, src View) error {
	s.moves = append(s.moves[:0], driver.Move{Size: src.size, Srcs: 1, Dsts: 1})
	s.addrs = append(s.addrs[:0], src.Addr(), dst.Addr())
	s.counters.within.Add(int64(src.size))
	return s.queueMoves()
}

func (s *streamCore) addAddrs(views []View) {
	for _, v := range views {
		s.addrs = append(s.addrs, v.Addr())
	}
}

// Resident reports whether v is device or managed memory that d's kernels can access.
func (d *Device) Resident(v View) bool { return d.place(v) == costmodel.Resident }

// Holds reports whether v is empty, or is device or managed memory that d's kernels can access. d may be nil.
func (d *Device) Holds(v View) bool { return v.size == 0 || d != nil && v.OnDevice() && d.Resident(v) }
