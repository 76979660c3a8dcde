// Package column evaluates the programs of package ir on elements that have several fields, with AVX2.
// It gives the bits of the simulator, which defines their meaning.
//
// It transposes a tile of elements into columns, each of which has one lane for every element, takes the
// columns through one vector routine after another, and transposes the results back. All columns of a
// program have lanes of one size, 4 or 8 bytes. A narrower integer is sign- or zero-extended to its lane,
// a narrower float is zero-extended, and true is all ones.
//
// Callers own all operands, and none is kept. An Evaluator may be used concurrently.
package column

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/fold/simd"
)

const (
	// frameBytes is how much the columns should take together, to stay in the first-level cache.
	frameBytes = 16 << 10
	// The bounds of a column's size in bytes. It is a multiple of the lower one.
	minColumn, maxColumn = 256, 2048
	// operandBytes bounds a tile of an operand, which is read or written once for each chunk.
	operandBytes = 8 << 10
	maxLanes     = simd.Granule / 4
	// batch bounds the instructions in one call of the assembly, which cannot be preempted.
	batch = 128
)

// An instruction applies a routine to some columns. The assembly reads it through go_asm.h.
type instruction struct {
	routine int    // an index in routineNames
	columns [4]int // offsets in the frame: those that it writes, and then those that it reads
	// A transpose moves the chunk that starts at offset in the elements of an operand.
	operand operand
	offset  int
}

// A tile is the work of one call of the assembly, which reads it through go_asm.h.
type tile struct {
	first, last *instruction
	operands    [3]unsafe.Pointer // the first element of each
	elementSize int
	frame       *byte
	columnBytes int // in use, which are one or more whole vectors
}

type operand int

const (
	result operand = iota
	left
	right
)

// Evaluator runs one program.
type Evaluator struct {
	code     []instruction
	size     int // of an element
	lane     int
	tile     int // in elements
	frames   sync.Pool
	portable func(dst, x, y unsafe.Pointer, n int)
}

// New prepares p for running. The function portable must compute p too. It gets the elements that do not
// fill a vector, and all of them if the active SIMD level is none or the program does not suit this package.
func New(p *ir.Program, portable func(dst, x, y unsafe.Pointer, n int)) *Evaluator {
	e := &Evaluator{size: p.Size, lane: laneOf(p), portable: portable}
	if !suits(p) {
		return e
	}
	b := translate(p, e.lane)
	slots, count := b.assignSlots()
	columnBytes := min(max(frameBytes/count/minColumn*minColumn, minColumn), maxColumn)
	e.tile = min(columnBytes/e.lane, operandBytes/p.Size/maxLanes*maxLanes)
	for _, op := range b.operations {
		for i, v := range slices.Concat(op.writes, op.reads) {
			op.columns[i] = slots[v] * columnBytes
		}
		e.code = append(e.code, op.instruction)
	}
	constants := map[int]uint64{}
	for bits, v := range b.constants {
		constants[slots[v]] = bits
	}
	e.frames.New = func() any { return newFrame(count, columnBytes, constants) }
	return e
}

// newFrame returns the memory for count columns, aligned to a cache line. The constants give the
// eight bytes that fill some of the columns.
func newFrame(count, columnBytes int, constants map[int]uint64) *byte {
	const line = 64
	words := make([]uint64, (count*columnBytes+line)/8)
	words = words[-uintptr(unsafe.Pointer(&words[0]))%line/8:]
	for slot, bits := range constants {
		for i := range columnBytes / 8 {
			words[slot*columnBytes/8+i] = bits
		}
	}
	return (*byte)(unsafe.Pointer(&words[0]))
}

// Combine sets n elements at dst from those at x and y. dst is exactly x or y, or overlaps
// neither. It does not allocate in steady state.
func (e *Evaluator) Combine(dst, x, y unsafe.Pointer, n int) {
	done := 0
	if e.code != nil && n*e.lane >= simd.Granule && fold.Active() != fold.None {
		done = (n * e.lane &^ (simd.Granule - 1)) / e.lane
		e.run([...]unsafe.Pointer{result: dst, left: x, right: y}, done)
	}
	if done < n {
		offset := done * e.size
		e.portable(unsafe.Add(dst, offset), unsafe.Add(x, offset), unsafe.Add(y, offset), n-done)
	}
}

func (e *Evaluator) run(operands [3]unsafe.Pointer, n int) {
	t := tile{elementSize: e.size, frame: e.frames.Get().(*byte)}
	for done := 0; done < n; done += e.tile {
		for i, p := range operands {
			t.operands[i] = unsafe.Add(p, done*e.size)
		}
		t.columnBytes = min(e.tile, n-done) * e.lane
		for at := 0; at < len(e.code); at += batch {
			t.run(e.code[at:min(at+batch, len(e.code))])
		}
	}
	e.frames.Put(t.frame)
}

// run has the stack check at which the scheduler can step in.
//
//go:noinline
func (t *tile) run(code []instruction) {
	t.first, t.last = &code[0], &code[len(code)-1]
	avx2Run(t)
}
