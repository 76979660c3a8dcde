// Package sim evaluates the programs of package ir on the host, and so defines their meaning.
//
// It takes a tile of elements at a time through each step in turn, so that the cost of
// interpreting is shared by the tile, and a step's values stay in the first-level cache.
//
// Callers own all operands, and none is kept. A Simulator may be used concurrently.
package sim

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/ir"
)

const (
	// cacheBytes is how much a tile's intermediate values should take together.
	cacheBytes = 24 << 10
	// Tiles have a multiple of minBlock elements, so that every slot starts on a cache line.
	minTile, maxBlock = 64, 1024
)

// A loop does one step for n elements. Operands that the step lacks are to be ignored.
type loop func(dst, a, b, c unsafe.Pointer, n int)

// A register is an index in a frame's table of addresses. The first three are the tile of
// each operand; the others are constants and slots of scratch memory.
type register int

const (
	result register = iota
	left
	right
	firstFree
)

type instruction struct {
	run  loop
	dst  register
	args [3]register
}

// Simulator runs one program.
type Simulator struct {
	code      []instruction
	size      int // of an element
	tile      int // in elements
	slotSize  int
	registers int
	slots     []register
	constants map[register]unsafe.Pointer // a tile of each, never written again
	frames    sync.Pool
}

// A frame is the state of one call.
type frame struct{ addresses []unsafe.Pointer }

// New prepares p for running.
func New(p *ir.Program) *Simulator {
	s := &Simulator{size: p.Size, registers: int(firstFree), constants: map[register]unsafe.Pointer{}}
	places := s.translate(p)
	widest := slices.MaxFunc(append([]ir.Step{{Type: ir.Type{Size: 1}}}, p.Steps...), func(a, b ir.Step) int { return a.Type.Size - b.Type.Size })
	perElement := len(s.slots)*widest.Type.Size + p.Size
	s.tile = min(max(cacheBytes/perElement/minTile*minTile, minTile), maxBlock)
	s.slotSize = s.tile * widest.Type.Size
	for i, step := range p.Steps {
		if step.Op == ir.Const {
			s.constants[places[i]] = aligned(s.tile * step.Type.Size)
			moversOf(step.Type).fill(s.constants[places[i]], step.Imm, s.tile)
		}
	}
	s.frames.New = func() any { return s.newFrame() }
	return s
}

// aligned returns size bytes that start on a cache line.
func aligned(size int) unsafe.Pointer {
	const line = 64
	p := unsafe.Pointer(&make([]byte, size+line)[0])
	return unsafe.Add(p, -uintptr(p)%line)
}

func (s *Simulator) newFrame() *frame {
	f := &frame{make([]unsafe.Pointer, s.registers)}
	for r, tile := range s.constants {
		f.addresses[r] = tile
	}
	for _, r := range s.slots {
		f.addresses[r] = aligned(s.slotSize)
	}
	return f
}

// Combine sets n elements at dst from those at x and y. dst is exactly x or y, or overlaps
// neither. It does not allocate in steady state.
func (s *Simulator) Combine(dst, x, y unsafe.Pointer, n int) {
	f := s.frames.Get().(*frame)
	at := f.addresses
	for done := 0; done < n; done += s.tile {
		offset, count := done*s.size, min(s.tile, n-done)
		at[result], at[left], at[right] = unsafe.Add(dst, offset), unsafe.Add(x, offset), unsafe.Add(y, offset)
		for i := range s.code {
			in := &s.code[i]
			in.run(at[in.dst], at[in.args[0]], at[in.args[1]], at[in.args[2]], count)
		}
	}
	clear(at[:firstFree])
	s.frames.Put(f)
}
