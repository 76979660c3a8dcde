package offload_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// rowSize is the size of each row of a matrix.
const rowSize = 64

// matrix is device memory in rows, and what the test expects it to hold.
type matrix struct {
	rows   []offload.View
	want   [][]byte
	stream *offload.SyncStream
}

func newMatrix(t *testing.T, rows int) *matrix {
	d := openEmu(t)
	all, allocErr := d.Alloc(driver.DeviceMemory, rows*rowSize)
	s, streamErr := d.AcquireStream()
	succeeds(t, errors.Join(allocErr, streamErr))
	t.Cleanup(func() { succeeds(t, s.Release()) })
	m := &matrix{stream: s}
	for i := range rows {
		row := make([]byte, rowSize)
		for j := range row {
			row[j] = byte(i*(j+1) + i>>8 + j)
		}
		m.rows, m.want = append(m.rows, all.Range(i*rowSize, rowSize)), append(m.want, row)
	}
	succeeds(t, offload.Copy(all, offload.BytesView(slices.Concat(m.want...))))
	return m
}

// expect checks how many kernels work queues, and what they leave in the matrix.
func (m *matrix) expect(t *testing.T, kernels int, work func() error) {
	t.Helper()
	d := m.stream.Device()
	before := d.Counters().DeviceFolds
	succeeds(t, errors.Join(work(), m.stream.Wait()))
	if got := int(d.Counters().DeviceFolds - before); got != kernels {
		t.Errorf("%d kernels, want %d", got, kernels)
	}
	got := make([]byte, rowSize)
	for i, row := range m.rows {
		succeeds(t, offload.Copy(offload.BytesView(got), row))
		if !slices.Equal(got, m.want[i]) {
			t.Fatalf("row %d is %v, want %v", i, got, m.want[i])
		}
	}
}

func byteSum(t *testing.T) *fold.Kernel {
	k, err := fold.Lookup(fold.Int8, fold.Sum)
	succeeds(t, err)
	return k
}

func sumOf(rows [][]byte) []byte {
	sum := make([]byte, rowSize)
	for _, row := range rows {
		for i, b := range row {
			sum[i] += b
		}
	}
	return sum
}

func TestMovesAreSplitOnlyPastAKernelsLimits(t *testing.T) {
	const half = driver.MaxMoveOperands / 2
	for _, c := range []struct{ copies, dsts, exchanges, kernels int }{
		{},
		{copies: driver.MaxMoves, dsts: 1, kernels: 1},
		{copies: driver.MaxMoves + 1, dsts: 1, kernels: 2},
		{copies: 2*driver.MaxMoves + 1, dsts: 1, kernels: 3},
		{copies: 2, dsts: half - 1, kernels: 1},
		{copies: 2, dsts: half, kernels: 2},
		{copies: 1, dsts: driver.MaxMoveDsts + 1, kernels: 1},
		{copies: 1, dsts: 2 * driver.MaxMoveDsts, kernels: 2},
		{exchanges: driver.MaxMoveOperands / 4, kernels: 1},
		{copies: 1, dsts: 1, exchanges: driver.MaxMoveOperands / 4, kernels: 2},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			m := newMatrix(t, c.copies*(1+c.dsts)+2*c.exchanges)
			var moves offload.Moves
			at := 0
			for range c.copies {
				moves.Copy(m.rows[at], m.rows[at+1:][:c.dsts]...)
				for i := range c.dsts {
					m.want[at+1+i] = m.want[at]
				}
				at += 1 + c.dsts
			}
			for ; at < len(m.rows); at += 2 {
				a, b := m.rows[at], m.rows[at+1]
				moves.Exchange([2]offload.View{b, a}, [2]offload.View{a, b})
				m.want[at], m.want[at+1] = m.want[at+1], m.want[at]
			}
			m.expect(t, c.kernels, func() error { return m.stream.Move(&moves) })
		})
	}
}

func TestMovesLeaveOutWhatNeedsNoCopy(t *testing.T) {
	m := newMatrix(t, 2)
	src, dst, empty := m.rows[0], m.rows[1], m.rows[1].Range(0, 0)
	var moves offload.Moves
	move := func() error { return m.stream.Move(&moves) }
	moves.Copy(dst, src)
	moves.Reset()
	moves.Copy(src)
	moves.Copy(src, src)
	moves.Copy(src.Range(0, 0), empty)
	moves.Exchange([2]offload.View{empty, empty}, [2]offload.View{empty, empty})
	m.expect(t, 0, move)
	moves.Copy(src, src, dst)
	m.want[1] = m.want[0]
	m.expect(t, 1, move)
	if got := moves.Bytes(); got != 2*rowSize {
		t.Errorf("one copy of %d bytes reads and writes %d", rowSize, got)
	}
}

func TestFoldPartsIsOneKernelWithinItsLimit(t *testing.T) {
	for _, c := range []struct{ sources, parts, kernels int }{
		{2, 0, 0},
		{2, 1, 1},
		{driver.MaxOperands, driver.MaxOperands, 1},
		{driver.MaxOperands + 1, 3, 3},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			m := newMatrix(t, c.sources)
			sum := sumOf(m.want)
			var dsts []offload.View
			var parts []driver.Part
			for i := range c.parts {
				p := driver.Part{First: 4 * i, Count: 1 + i%4}
				dsts, parts = append(dsts, m.rows[i].Range(p.First, p.Count)), append(parts, p)
				copy(m.want[i][p.First:], sum[p.First:][:p.Count])
			}
			m.expect(t, c.kernels, func() error { return m.stream.FoldParts(byteSum(t), dsts, m.rows, parts) })
		})
	}
}

func TestScanIsOneKernelWithinItsLimit(t *testing.T) {
	for sources, kernels := range map[int]int{1: 1, driver.MaxOperands: 1, driver.MaxOperands + 1: driver.MaxOperands + 1} {
		for name, shift := range map[string]int{"in place": 0, "in the next source": 1, "apart": sources} {
			t.Run(fmt.Sprint(sources, " ", name), func(t *testing.T) {
				m := newMatrix(t, sources+shift)
				before := slices.Clone(m.want)
				for i := range sources {
					m.want[shift+i] = sumOf(before[:i+1])
				}
				m.expect(t, kernels, func() error { return m.stream.Scan(byteSum(t), m.rows[shift:], m.rows[:sources]) })
			})
		}
	}
}
