package cuda

import (
	"encoding/binary"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// drawMove returns a move and its operands, of which there are at most limit >= 2.
func drawMove(t *rapid.T, limit int) (driver.Move, []driver.Addr) {
	size := rapid.OneOf(rapid.IntRange(1, 70), rapid.IntRange(1<<31, 1<<40)).Draw(t, "size")
	m := driver.Move{Size: size, Srcs: 1, Dsts: min(rapid.SampledFrom([]int{1, 1, 2, 2, 3, driver.MaxMoveDsts}).Draw(t, "dsts"), limit-1)}
	if m.Dsts == 2 && limit >= 4 {
		m.Srcs = rapid.IntRange(1, 2).Draw(t, "srcs")
	}
	operands, skew := make([]driver.Addr, m.Srcs+m.Dsts), rapid.IntRange(0, 31).Draw(t, "skew")
	for i := range operands {
		operands[i] = driver.Addr((i+1)<<41 + skew)
	}
	operands[rapid.IntRange(0, len(operands)-1).Draw(t, "odd one")] += driver.Addr(rapid.IntRange(0, 32).Draw(t, "drift"))
	return m, operands
}

// The argument is read here as the kernel reads it, by the offsets of kernels/src/move.cu.
func TestMoveArgumentsAreLaidOutForTheirEntry(t *testing.T) {
	const headBytes, moveBytes, addressBytes = 64, 16, 8
	var a moveArgs // it is used again and again, as that of a call is
	rapid.Check(t, func(t *rapid.T) {
		var moves []driver.Move
		var operands []driver.Addr
		n := rapid.OneOf(rapid.IntRange(1, smallMoves+1), rapid.IntRange(1, driver.MaxMoves), rapid.Just(driver.MaxMoves)).Draw(t, "moves")
		limit := max(2*n, rapid.SampledFrom([]int{3 * smallMoves, 3*smallMoves + 1, driver.MaxMoveOperands}).Draw(t, "operands"))
		for left := n - 1; left >= 0; left-- {
			m, its := drawMove(t, limit-len(operands)-2*left)
			moves, operands = append(moves, m), append(operands, its...)
		}
		if err := driver.CheckMoves(moves, len(operands)); err != nil {
			t.Fatal(err)
		}

		e, threads := a.set(moves, operands)
		capacity, name := 100, "move_100"
		if n <= 8 && len(operands) <= 24 {
			capacity, name = 8, "move_8"
		}
		if e.name() != name {
			t.Fatalf("%d moves with %d operands go to %s, want %s", n, len(operands), e.name(), name)
		}
		le, raw := binary.LittleEndian, unsafe.Slice((*byte)(unsafe.Pointer(&a)), parameterSizes[e.form])[headBytes:]
		var total uint64
		for i, m := range moves {
			b, its := raw[i*moveBytes:], operands[:m.Srcs+m.Dsts]
			got := kernelplan.Move{Units: le.Uint64(b), First: le.Uint16(b[8:]), Sources: b[10], Destinations: b[11], Unit: b[12], Head: b[13], Loose: b[14]}
			if want := kernelplan.MoveOf(m, int(got.First), its); got != want {
				t.Fatalf("move %d is %+v, want %+v", i, got, want)
			}
			for j, want := range its {
				if addr := le.Uint64(raw[capacity*moveBytes+(int(got.First)+j)*addressBytes:]); addr != uint64(want) {
					t.Fatalf("operand %d of move %d is %#x, want %#x", j, i, addr, want)
				}
			}
			operands, total = operands[len(its):], total+got.Units
		}
		if threads != total/uint64(n) {
			t.Fatalf("%d threads in each of %d rows, for %d units", threads, n, total)
		}
	})
}
