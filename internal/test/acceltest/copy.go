package acceltest

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/reduce"
)

// margin is how many bytes on each side of a destination must stay as they were.
const margin = 64

func testCopy(r *fixture) {
	const whole = pipelinedSize + 2*margin
	values, background := noise(whole, 10), noise(whole, 11)
	sizes := []int{1, 255, 256<<10 + 1, pipelinedSize}
	if r.small {
		sizes = []int{1, pipelinedSize}
	}
	for _, from := range r.places() {
		src := allocWith(r, from, values)
		for _, to := range r.places() {
			dst := alloc[byte](r, to, whole)
			for i, size := range sizes {
				for j, f := range forms {
					if r.small && size == pipelinedSize && (j+int(from.kind+to.kind))%2 == 0 {
						continue
					}
					part, want := dst.Slice(0, size+2*margin), slices.Clone(background[:size+2*margin])
					write(r, part, want)
					copyIn(r, f, dst.Slice(margin-i, margin-i+size), src.Slice(3*i, 3*i+size))
					copy(want[margin-i:], values[3*i:][:size])
					expect(r, fmt.Sprintf("a %v copy of %d bytes from %v to %v", f, size, from, to), part, want)
				}
			}
			r.must(dst.Free())
		}
		expect(r, fmt.Sprint("the source in ", from, " memory"), src, values)
	}
}

// testChain passes data through every ordered pair of places without a wait, so that the
// host's and the device's steps, and the uses of a slab, must each follow the one before.
func testChain(r *fixture) {
	values := noise(pipelinedSize, 12)
	places := r.places()
	var buffers [2][]accel.Buffer[byte]
	for _, p := range places {
		for side := range buffers {
			buffers[side] = append(buffers[side], alloc[byte](r, p, pipelinedSize))
		}
	}
	ones := accel.Host(filled[byte](pipelinedSize, 1))
	last, steps := accel.Host(values), byte(0)
	for i, a := range buffers[0] {
		for j, b := range buffers[1] {
			r.setPolicy(policies[1+(i+j)%2])
			r.must(accel.CopyAsync(r.stream, a, last))
			r.must(accel.ReduceAsync(r.stream, reduce.Sum, b, a, ones))
			r.must(accel.FillAsync(r.stream, a, 0))
			last, steps = b, steps+1
		}
	}
	r.sync()
	expect(r, "the end of the chain", last, sumOf(r, values, filled(pipelinedSize, steps)))
}

func testMemmove(r *fixture) {
	type move struct{ size, by int }
	moves := []move{{2, 1}, {1000, 0}, {1000, 1}, {1000, 499}, {1000, 500}, {1000, 999}, {1000, 1000}, {pipelinedSize, 4097}}
	long := []move{{17 << 20, 3}, {17 << 20, 8 << 20}} // several temporaries' worth
	if r.small {
		long = []move{{8<<20 + 5, 3}}
	}
	values := noise(long[len(long)-1].size+long[len(long)-1].by, 13)
	for _, p := range r.places() {
		list := moves
		if p == device {
			list = slices.Concat(moves, long)
		}
		last := list[len(list)-1]
		b := alloc[byte](r, p, last.size+last.by)
		for i, m := range list {
			for j, f := range forms {
				for k, at := range [][2]int{{0, m.by}, {m.by, 0}} {
					if m.size > maxManaged && (i+j+k)%2 == 0 {
						continue
					}
					part, want := b.Slice(0, m.size+m.by), slices.Clone(values[:m.size+m.by])
					write(r, part, want)
					copyIn(r, f, b.Slice(at[0], at[0]+m.size), b.Slice(at[1], at[1]+m.size))
					copy(want[at[0]:], want[at[1]:][:m.size])
					expect(r, fmt.Sprintf("a %v move of %d bytes of %v memory from %d to %d", f, m.size, p, at[1], at[0]), part, want)
				}
			}
		}
	}

	// The same bytes may go by two names.
	for _, p := range r.ofFirstDevice(pinned, managed) {
		for _, f := range forms {
			want := slices.Clone(values[:pipelinedSize])
			b := allocWith(r, p, want)
			copyIn(r, f, b.Slice(5, pipelinedSize), accel.Host(b.Elems()[:pipelinedSize-5]))
			copy(want[5:], want)
			copyIn(r, f, accel.Host(b.Elems()[:pipelinedSize-7]), b.Slice(7, pipelinedSize))
			copy(want, want[7:])
			expect(r, fmt.Sprintf("%v moves between %v memory and its elements", f, p), b, want)
		}
	}
}

// testTemporary watches the pool, where a move gets its temporary.
func testTemporary(r *fixture) {
	const size = poolAllocSize + 8<<20
	b := alloc[byte](r, device, size+1)
	r.emptyPool(8 * poolAllocSize)
	for _, f := range forms {
		copyIn(r, f, b.Slice(0, pipelinedSize), b.Slice(pipelinedSize, 2*pipelinedSize))
		copyIn(r, f, b, b)
		copyIn(r, f, b.Slice(0, pipelinedSize), b.Slice(pipelinedSize-1, 2*pipelinedSize-1))
	}
	r.expectReserved("after copies that need no temporary", 0, 0)
	copyIn(r, queued, b.Slice(1, size+1), b.Slice(0, size))
	r.expectReserved("after a move by one byte", 1, poolAllocSize)
}

func testFill(r *fixture) {
	checkFill[uint8](r, 0xa5)
	checkFill[int16](r, -2)
	checkFill[float32](r, 1.5)
	checkFill[float64](r, 0)
	checkFill[int64](r, 0x0102030405060708)
	checkFill(r, [3]byte{1, 2, 3})
	checkFill(r, [4]byte{1, 2, 1, 2})
	checkFill(r, reduce.Loc[float32]{Value: 2, Index: 9})
	checkFill(r, [70 << 10]byte{0: 1, 69 << 10: 2})
}

func checkFill[T comparable](r *fixture, value T) {
	long := 300<<10/len(bytesOf([]T{value})) + 1
	background := make([]T, long+2)
	copy(bytesOf(background), filled[byte](len(bytesOf(background)), 0x11))
	for _, p := range r.places() {
		b := alloc[T](r, p, long+2)
		for _, n := range []int{1, 3, long} {
			for _, f := range forms {
				part, want := b.Slice(0, n+2), slices.Clone(background[:n+2])
				write(r, part, want)
				fillIn(r, f, b.Slice(1, n+1), value)
				copy(want[1:], filled(n, value))
				expect(r, fmt.Sprintf("a %v fill of %d %T in %v memory", f, n, value, p), part, want)
			}
		}
	}
}
