package column

import (
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/fold/simd"
)

// suits reports whether the CPU can run p, and p has something to transpose. An element that is one number
// is a column already, and the simulator folds those in lanes of their own size.
func suits(p *ir.Program) bool {
	fuses := slices.ContainsFunc(p.Steps, func(s ir.Step) bool { return s.Op == ir.FMA })
	return simd.Best() != simd.None && len(p.Outputs) > 1 && (!fuses || cpu.X86.HasFMA)
}

// laneOf returns the size of the lanes that p needs. Integer division, and most conversions between
// integers and floats, have routines for 64-bit lanes only.
func laneOf(p *ir.Program) int {
	for _, s := range p.Steps {
		from, isFloat := p.Steps[s.Args[0]].Type, s.Type.Class == ir.Float
		switch {
		case s.Type.Size == 8,
			s.Op == ir.Div && !isFloat,
			s.Op == ir.Convert && from.Class == ir.Float,
			s.Op == ir.Convert && isFloat && from == ir.Type{Class: ir.Unsigned, Size: 4}:
			return 8
		}
	}
	return 4
}

// A chunk is a part of an element that is transposed as one. An element is cut into chunks of 16 bytes,
// and then ever smaller powers of two. Fields are aligned to their size, so none crosses a chunk or a lane.
type chunk struct{ offset, size int }

func chunkAt(offset, elementSize int) chunk {
	for c := (chunk{}); ; c.offset += c.size {
		c.size = min(16, 1<<(bits.Len(uint(elementSize-c.offset))-1))
		if offset < c.offset+c.size {
			return c
		}
	}
}

type translator struct {
	builder
	program *ir.Program
	results []value              // of the steps so far
	loaded  [3]map[chunk][]value // by operand
	// extended says for each step whether any other reads the bits of its lane above its own.
	extended []bool
}

var operandOf = map[ir.Op]operand{ir.Left: left, ir.Right: right}

// translate returns the operations of p. Each chunk of the result is stored as soon as it is known, which frees its columns.
func translate(p *ir.Program, lane int) *builder {
	t := &translator{builder: builder{lane: lane, constants: map[uint64]value{}}, program: p, extended: make([]bool, len(p.Steps))}
	t.loaded[left], t.loaded[right] = map[chunk][]value{}, map[chunk][]value{}
	for _, s := range p.Steps {
		for _, arg := range s.Operands() {
			t.extended[arg] = t.extended[arg] || !isModular(s)
		}
	}
	for offset := 0; offset < p.Size; {
		c := chunkAt(offset, p.Size)
		t.store(c)
		offset += c.size
	}
	return &t.builder
}

// isModular reports whether the low bits of a step's value depend only on the low bits of its operands.
func isModular(s ir.Step) bool {
	return s.Type.Class != ir.Float && (s.Op == ir.Add || s.Op == ir.Sub || s.Op == ir.Mul)
}

// isLoose reports whether step i leaves any bits in its lane above its own, which saves extending it.
func (t *translator) isLoose(i int) bool {
	s := t.program.Steps[i]
	return !t.extended[i] && (s.Op <= ir.Right || isModular(s))
}

// result translates the steps up to i, and returns the value of that one.
func (t *translator) result(i int) value {
	for next := len(t.results); next <= i; next++ {
		s := t.program.Steps[next]
		from, wholeLane := t.program.Steps[s.Args[0]].Type, ir.Type{Class: ir.Unsigned, Size: t.lane}
		if t.isLoose(next) {
			s.Type, from = wholeLane, wholeLane
		}
		var args []value
		for _, arg := range s.Operands() {
			args = append(args, t.results[arg])
		}
		if s.Op <= ir.Right {
			t.results = append(t.results, t.field(operandOf[s.Op], int(s.Imm), s.Type))
		} else {
			t.results = append(t.results, t.step(s, from, args))
		}
	}
	return t.results[i]
}

// store writes one chunk of the results. They may replace an operand, so it first loads what later steps need from there.
func (t *translator) store(c chunk) {
	var words []value
	for at := 0; at < c.size; at += t.lane {
		words = append(words, t.pack(c.offset+at, min(t.lane, c.size)))
	}
	for _, s := range t.program.Steps {
		if s.Op <= ir.Right && chunkAt(int(s.Imm), t.program.Size) == c {
			t.load(operandOf[s.Op], c)
		}
	}
	t.transpose("Store", result, c, operation{reads: words})
}

// load returns the columns of one chunk of an operand.
func (t *translator) load(o operand, c chunk) []value {
	if t.loaded[o][c] == nil {
		for range max(1, c.size/t.lane) {
			t.loaded[o][c] = append(t.loaded[o][c], t.newValue())
		}
		t.transpose("Load", o, c, operation{writes: t.loaded[o][c]})
	}
	return t.loaded[o][c]
}

func (t *translator) transpose(direction string, o operand, c chunk, op operation) {
	if c.size == t.program.Size && c.size >= t.lane {
		direction += "Whole"
	}
	op.operand, op.offset = o, c.offset
	t.record(fmt.Sprintf("%s%dU%d", direction, c.size, 8*t.lane), op)
}

// field returns the number at an offset in the elements of an operand.
func (t *translator) field(o operand, offset int, typ ir.Type) value {
	c := chunkAt(offset, t.program.Size)
	word, shift := t.load(o, c)[(offset-c.offset)/t.lane], uint64((offset-c.offset)%t.lane*8)
	switch {
	case shift == 0:
		return t.wrap(word, typ)
	case typ.Class == ir.Signed:
		return t.wrap(t.onLanes("ShrU", word, t.constant(shift)), typ)
	}
	return t.onLanes("ExtractU", word, t.constant(shift), t.constant(typ.Ones()))
}

// pack returns the given bytes of the results, which fit a lane, with zeros for padding.
func (t *translator) pack(offset, size int) value {
	var parts []ir.Output
	for _, out := range t.program.Outputs {
		if out.Offset >= offset && out.Offset < offset+size {
			parts = append(parts, out)
		}
	}
	encoding := func(out ir.Output) value {
		typ := t.program.Steps[out.Step].Type
		if (typ.Class == ir.Signed || t.isLoose(out.Step)) && out.Offset+typ.Size < offset+size {
			return t.call("And", t.result(out.Step), t.constant(typ.Ones()))
		}
		return t.result(out.Step)
	}
	var word value
	if len(parts) > 0 && parts[0].Offset == offset {
		word, parts = encoding(parts[0]), parts[1:]
	} else {
		word = t.constant(0)
	}
	for _, out := range parts {
		word = t.onLanes("InsertU", encoding(out), t.constant(uint64(out.Offset-offset)*8), word)
	}
	return word
}
