package cuda

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// smallMoves is the most moves that the entry fewMoves takes.
const smallMoves = 8

// moveArgs has space for either MoveArgs of kernels/src/move.cu. Their moves start at the same place, and the
// addresses of the small one follow its last move.
type moveArgs struct {
	guard   driver.Guard
	verdict driver.Addr
	notice  notice
	moves   [driver.MaxMoves]kernelplan.Move
	_       [driver.MaxMoveOperands]driver.Addr
}

// set describes the moves, and returns the entry that takes them and the work of an average one.
func (a *moveArgs) set(moves []driver.Move, operands []driver.Addr) (_ entry, threads uint64) {
	e, capacity := entry{form: manyMoves}, driver.MaxMoves
	if len(moves) <= smallMoves && len(operands) <= 3*smallMoves {
		e, capacity = entry{form: fewMoves}, smallMoves
	}
	addresses := unsafe.Add(unsafe.Pointer(&a.moves), uintptr(capacity)*unsafe.Sizeof(kernelplan.Move{}))
	copy(unsafe.Slice((*driver.Addr)(addresses), 3*capacity), operands)
	first := 0
	for i, m := range moves {
		a.moves[i] = kernelplan.MoveOf(m, first, operands[first:first+m.Srcs+m.Dsts])
		threads += a.moves[i].Units
		first += m.Srcs + m.Dsts
	}
	return e, threads / uint64(len(moves))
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
