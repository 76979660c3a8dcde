package grid_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// array describes an array of uint64 on a grid.
type array struct {
	dims     []int
	periodic []bool
	global   []int
	width    int
}

func product(factors []int) int {
	p := 1
	for _, n := range factors {
		p *= n
	}
	return p
}

// cube is an array that two ranks share along an axis, with a block of so many cells a side.
func cube(side, axis int) array {
	a := array{[]int{1, 1, 1}, make([]bool, 3), []int{side, side, side}, 1}
	a.dims[axis], a.global[axis] = 2, 2*side
	return a
}

// field is one rank's block of an array, with its halo.
type field struct {
	array
	*grid.Halo
	t           *testing.T
	grid        *grid.Grid
	start, size []int
	operand     ranktest.Operand
	cells       accel.Buffer[uint64]
}

func (a array) newField(t *testing.T, c *comm.Comm, d *accel.Device, where ranktest.Place) *field {
	t.Helper()
	f := &field{array: a, t: t, grid: newGrid(t, c, a.dims, a.periodic)}
	f.start, f.size = f.grid.Block(a.global)
	var err error
	f.operand, err = ranktest.Memory{Device: d}.Operand(t.Context(), c, where, 64, f.contents(0, false))
	check(t, err)
	t.Cleanup(func() { check(t, f.Close(), f.operand.Free()) })
	f.cells, err = accel.View[uint64](f.operand.Buffer)
	check(t, err)
	f.Halo, err = grid.NewHalo(f.grid, f.cells, f.size, a.width)
	check(t, err)
	return f
}

// contents returns the field of a round. Each cell has the round and its index in the array. Those of the halo are all ones
// before the exchange, and past an edge after it too.
func (f *field) contents(round int, exchanged bool) (bytes []byte) {
	padded := slices.Clone(f.size)
	for axis := range padded {
		padded[axis] += 2 * f.width
	}
	for cell := range product(padded) {
		index, scale, known := 0, 1, true
		for axis, n := range slices.Backward(padded) {
			local, length := cell%n-f.width, f.global[axis]
			at, wraps := f.start[axis]+local, f.periodic != nil && f.periodic[axis]
			known = known && (exchanged || local >= 0 && local < f.size[axis]) && (wraps || at >= 0 && at < length)
			index, scale, cell = index+scale*((at+length)%max(length, 1)), scale*length, cell/n
		}
		value := ^uint64(0)
		if known {
			value = uint64(round)<<32 | uint64(index)
		}
		bytes = binary.NativeEndian.AppendUint64(bytes, value)
	}
	return bytes
}

func (f *field) fill(round int) {
	f.t.Helper()
	check(f.t, accel.Copy(f.operand.Buffer, accel.Host(f.contents(round, false))))
}

func (f *field) expect(round int) {
	f.t.Helper()
	if err := f.operand.Holds(nil, f.contents(round, true)); err != nil {
		f.t.Fatalf("round %d of %+v: %v", round, f.array, err)
	}
}

func (f *field) begin() comm.Request {
	f.t.Helper()
	r, err := f.Start()
	check(f.t, err)
	return r
}

// exchangeBothWays alternates between Exchange and Start. Odd ranks alternate at half the rate, so that each meets each.
func (f *field) exchangeBothWays(rank int) {
	f.t.Helper()
	for round := range 4 {
		f.fill(round)
		if round>>(rank%2)%2 == 0 {
			check(f.t, f.Exchange(f.t.Context()))
		} else {
			check(f.t, f.begin().Wait(f.t.Context()))
		}
		f.expect(round)
	}
}

func openDevice(t *testing.T, open ranktest.Opener) *accel.Device {
	t.Helper()
	d, err := open(0)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}
