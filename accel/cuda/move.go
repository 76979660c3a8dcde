package cuda

import (
	"math/bits"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// smallMoves is the most moves that the entry fewMoves takes.
const smallMoves = 8

// move is Move of kernels/src/move.cu, which explains the fields.
type move struct {
	units                 uint64
	first                 uint16
	sources, destinations uint8
	unit, head, loose     uint8
}

// moveArgs has space for either MoveArgs of kernels/src/move.cu. Their moves start at the same place, and the
// addresses of the small one follow its last move.
type moveArgs struct {
	guard   driver.Guard
	verdict driver.Addr
	notice  notice
	moves   [driver.MaxMoves]move
	_       [driver.MaxMoveOperands]driver.Addr
}

// set describes the moves, and returns the entry that takes them and the work of an average one.
func (a *moveArgs) set(moves []driver.Move, operands []driver.Addr) (_ entry, threads uint64) {
	e, capacity := entry{form: manyMoves}, driver.MaxMoves
	if len(moves) <= smallMoves && len(operands) <= 3*smallMoves {
		e, capacity = entry{form: fewMoves}, smallMoves
	}
	addresses := unsafe.Add(unsafe.Pointer(&a.moves), uintptr(capacity)*unsafe.Sizeof(move{}))
	copy(unsafe.Slice((*driver.Addr)(addresses), 3*capacity), operands)
	first := 0
	for i, m := range moves {
		a.moves[i] = moveOf(m, first, operands[first:first+m.Srcs+m.Dsts])
		threads += a.moves[i].units
		first += m.Srcs + m.Dsts
	}
	return e, threads / uint64(len(moves))
}

// moveOf cuts a move up into the widest units in which all its operands are aligned alike.
func moveOf(m driver.Move, first int, operands []driver.Addr) move {
	differences := uint64(packetBytes)
	for _, addr := range operands {
		differences |= uint64(addr ^ operands[0])
	}
	unit, size := uint64(1)<<bits.TrailingZeros64(differences), uint64(m.Size)
	head := min(-uint64(operands[0])%unit, size)
	units := (size - head) / unit
	return move{
		units: units, first: uint16(first), sources: uint8(m.Srcs), destinations: uint8(m.Dsts),
		unit: uint8(unit), head: uint8(head), loose: uint8(size - units*unit),
	}
}

func (k *kernelQueue) Move(moves []driver.Move, operands []driver.Addr) error {
	if err := driver.CheckMoves(moves, len(operands)); err != nil || len(moves) == 0 {
		return err
	}
	q := k.begin(true)
	s, c := q.stream, q.call
	e, threads := c.move.set(moves, operands)
	g := q.grid(threads, len(moves))
	if q.guard != nil {
		e.form += fewGuardedMoves - fewMoves
		c.move.guard = *q.guard
	}
	function := s.device.kernels.function(c, e)
	s.moving.Lock()
	defer s.moving.Unlock()
	c.move.verdict, c.move.notice = q.verdict, notice{}
	if k.kernels == 0 {
		c.move.notice = s.nextNotice(g)
	}
	q.start(function, g, ref(&c.move))
	s.expectsNotice = c.err == nil && c.move.notice.word != 0
	if s.expectsNotice {
		s.slot.latest = c.move.notice
	}
	return k.end(q)
}
