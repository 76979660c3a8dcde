package drivertest

import (
	"bytes"
	"slices"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A moveShape is one move. Its operands are numbered sources first.
type moveShape struct {
	driver.Move
	skews   []int       // per operand, cyclically: bytes off alignment
	arenas  []int       // per operand, cyclically
	inPlace map[int]int // the destinations that are sources, and which
}

func copyShape(size, dsts int, skews ...int) moveShape {
	return moveShape{Move: driver.Move{Size: size, Srcs: 1, Dsts: dsts}, skews: skews}
}

func exchangeShape(size int, inPlace map[int]int, skews ...int) moveShape {
	return moveShape{Move: driver.Move{Size: size, Srcs: 2, Dsts: 2}, skews: skews, inPlace: inPlace}
}

var swap = map[int]int{0: 1, 1: 0}

// layOutMove gives the operands of s their places, and returns what the destinations must get.
func (b *batch) layOutMove(s moveShape, seed int) (dsts, srcs []place, want [][]byte) {
	locate := func(operand int) place {
		return b.arenas[cyclic(s.arenas, operand)].add(s.Size, cyclic(s.skews, operand))
	}
	var data [][]byte
	for i := range s.Srcs {
		srcs, data = append(srcs, locate(i)), append(data, noise(s.Size, uint64(2*seed+i)))
		copy(srcs[i].before(), data[i])
	}
	for i := range s.Dsts {
		if src, ok := s.inPlace[i]; ok {
			dsts = append(dsts, srcs[src])
		} else {
			dsts = append(dsts, locate(s.Srcs+i))
		}
		want = append(want, cyclic(data, i))
	}
	return dsts, srcs, want
}

// checkMoves makes one call of Move for each list of shapes.
func (r *fixture) checkMoves(calls ...[]moveShape) {
	b := r.newBatch()
	var launches []launch
	for n, shapes := range calls {
		l := launch{shape: shapes}
		for i, s := range shapes {
			dsts, srcs, want := b.layOutMove(s, n*driver.MaxMoves+i)
			l.dsts, l.srcs, l.want = append(l.dsts, dsts...), append(l.srcs, srcs...), append(l.want, want...)
		}
		l.queue = func(dsts, srcs []driver.Addr) error {
			var moves []driver.Move
			var operands []driver.Addr
			for _, s := range shapes {
				moves = append(moves, s.Move)
				operands = append(append(operands, srcs[:s.Srcs]...), dsts[:s.Dsts]...)
				dsts, srcs = dsts[s.Dsts:], srcs[s.Srcs:]
			}
			defer clear(moves) // the back end may not keep them
			defer clear(operands)
			return r.stream.Move(moves, operands)
		}
		launches = append(launches, l)
	}
	b.checkLaunches("Move", launches, sameBytes)
}

func testMove(r *fixture) {
	r.run("Alignments", testMoveAlignments)
	r.run("Destinations", func(r *fixture) {
		var calls [][]moveShape
		for _, dsts := range []int{1, 2, 3, 16, 23, 24, driver.MaxMoveDsts} {
			lastIsOff, inPlace := copyShape(301, dsts, append(make([]int, dsts), 2)...), copyShape(301, dsts, 5)
			inPlace.inPlace = map[int]int{dsts / 2: 0}
			calls = append(calls, []moveShape{copyShape(4099, dsts)}, []moveShape{lastIsOff}, []moveShape{inPlace})
		}
		r.checkMoves(calls...)
	})
	r.run("Exchanges", func(r *fixture) {
		var calls [][]moveShape
		for _, inPlace := range []map[int]int{nil, swap, {0: 1}, {1: 0}, {0: 0}, {1: 1}, {0: 0, 1: 1}} {
			calls = append(calls, []moveShape{
				exchangeShape(1, inPlace), exchangeShape(20<<10+7, inPlace, 3), exchangeShape(1001, inPlace, 0, 8, 4, 1),
			})
		}
		r.checkMoves(calls...)
	})
	r.run("UnevenSizes", func(r *fixture) {
		long := r.scale(64<<10, 256<<10, 8<<20) + 5
		tiny := slices.Repeat([]moveShape{copyShape(1, 1), copyShape(19, 1, 7)}, driver.MaxMoves/2)
		r.checkMoves(
			tiny, // none has a whole vector
			append(slices.Clone(tiny[1:]), copyShape(long, 2, 9)),
			append([]moveShape{exchangeShape(long, swap, 1)}, tiny[1:]...),
			[]moveShape{copyShape(3, 1), copyShape(long/8, 1, 0, 1), exchangeShape(17, swap), copyShape(long, 1), copyShape(4096, 3)},
		)
	})
	r.run("Counts", func(r *fixture) {
		// A back end may have a kernel for few moves. These are on both sides of its likely limits, and
		// at those of the contract.
		var calls [][]moveShape
		for _, c := range []struct{ moves, srcs, dsts int }{
			{0, 1, 1}, {1, 1, 1}, {8, 1, 1}, {8, 1, 2}, {8, 1, 3}, {9, 1, 1}, {6, 2, 2}, {7, 2, 2},
			{driver.MaxMoves, 1, 1}, {driver.MaxMoves, 1, 2}, {driver.MaxMoveOperands / 4, 2, 2},
		} {
			shapes := make([]moveShape, c.moves)
			for i := range shapes {
				shapes[i] = moveShape{Move: driver.Move{Size: 40 + 3*i, Srcs: c.srcs, Dsts: c.dsts}, skews: []int{i % 16}}
			}
			calls = append(calls, shapes)
		}
		r.checkMoves(append(calls, []moveShape{
			copyShape(33, driver.MaxMoveDsts), copyShape(50, driver.MaxMoveOperands-driver.MaxMoveDsts-2),
		})...)
	})
	r.run("EveryMemory", func(r *fixture) {
		var calls [][]moveShape
		for from := range arenaCount {
			for to := range arenaCount {
				shapes := []moveShape{copyShape(4099, 1, 3), copyShape(100, 3, 0, 1), exchangeShape(4099, swap)}
				for i := range shapes {
					shapes[i].arenas = []int{from, to}
				}
				calls = append(calls, shapes)
			}
		}
		r.checkMoves(calls...)
	})
	r.run("Limits", testMoveLimits)
}

// testMoveAlignments has every pair of offsets within a vector, and so every width in which two operands
// are aligned alike. The sizes end before, at and after the first aligned address.
func testMoveAlignments(r *fixture) {
	sizes := []int{1, 2, 7, 15, 16, 17, 31, 32, 46, 333}
	if r.small {
		sizes = []int{3, 77}
	}
	var shapes []moveShape
	for from := range 16 {
		for to := range 16 {
			for _, size := range sizes {
				shapes = append(shapes, copyShape(size, 1, from, to))
			}
			shapes = append(shapes, exchangeShape(61, swap, from, to), exchangeShape(61, nil, from, from, from, to))
		}
	}
	var calls [][]moveShape
	for len(shapes) > 0 {
		n := min(len(shapes), cyclic([]int{5, 31}, len(calls)))
		calls, shapes = append(calls, shapes[:n]), shapes[n:]
	}
	r.checkMoves(calls...)
}

// testMoveLimits makes the calls that CheckMoves refuses. Their operands are valid, so a back end that
// wrongly takes one does no harm.
func testMoveLimits(r *fixture) {
	data := noise(4*driver.MaxMoveOperands, 1)
	b := r.allocWith(driver.DeviceMemory, data)
	var operands []driver.Addr
	for offset := range data {
		operands = append(operands, at(b, offset))
	}
	repeated := func(n, size, srcs, dsts int) []driver.Move {
		return slices.Repeat([]driver.Move{{Size: size, Srcs: srcs, Dsts: dsts}}, n)
	}
	for name, c := range map[string]struct {
		moves    []driver.Move
		operands int
	}{
		"too many moves":         {repeated(driver.MaxMoves+1, 1, 1, 1), 2 * (driver.MaxMoves + 1)},
		"too many operands":      {append(repeated(driver.MaxMoves-1, 1, 1, 2), repeated(1, 1, 2, 2)...), driver.MaxMoveOperands + 1},
		"too many destinations":  {repeated(1, 1, 1, driver.MaxMoveDsts+1), driver.MaxMoveDsts + 2},
		"no bytes":               {repeated(1, 0, 1, 1), 2},
		"no source":              {repeated(1, 1, 0, 1), 1},
		"no destination":         {repeated(1, 1, 1, 0), 1},
		"two sources to one":     {repeated(1, 1, 2, 1), 3},
		"three sources to three": {repeated(1, 1, 3, 3), 6},
		"an operand is missing":  {repeated(2, 1, 1, 1), 3},
		"an operand is extra":    {repeated(2, 1, 1, 1), 5},
	} {
		if err := r.stream.Move(c.moves, operands[:c.operands]); err == nil {
			r.Errorf("%s: the call was accepted", name)
		}
	}
	if !bytes.Equal(r.download(b.Addr, len(data)), data) {
		r.Error("a call that had to be refused has moved bytes")
	}
}
