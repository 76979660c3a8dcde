// Package ir is the intermediate representation of a defined operator. The expression language
// produces it, and the simulator and the code generators consume it.
//
// A Program is straight-line code that combines two elements. It is well typed, and never
// changes once made, so everything here may run concurrently.
package ir

import (
	"fmt"
	"unique"
)

// Class is a family of scalar types.
type Class uint8

// The classes.
const (
	Bool Class = iota
	Signed
	Unsigned
	Float
)

// Type is the type of a step's value.
type Type struct {
	Class Class
	Size  int // in bytes; 1 for Bool
}

// SignBit returns the highest bit of t's encoding.
func (t Type) SignBit() uint64 { return 1 << (8*t.Size - 1) }

// Ones returns all the bits of t's encoding: for Bool, true.
func (t Type) Ones() uint64 {
	if t.Class == Bool {
		return 1
	}
	return t.SignBit()<<1 - 1
}

// The only NaNs that Quiet produces.
const (
	NaN32 = 0x7fc00000
	NaN64 = 0x7ff8000000000000
)

// Op is what a step does. Unless it says otherwise, operands have the step's type, integers wrap,
// and floats round to nearest even and keep subnormals. Only Quiet specifies which NaN it gives,
// so a float passes through Quiet before its bits are stored or reinterpreted.
type Op uint8

// The operations.
const (
	Left    Op = iota // the number at byte offset Imm of the left element
	Right             // likewise, of the right one
	Const             // the encoding Imm
	Sqrt              // of a float
	Quiet             // a float, with any NaN replaced by NaN32 or NaN64
	Convert           // from another number; floats truncate and saturate to integers, and NaN gives 0
	Bitcast           // between a float and an integer of its size
	Add
	Sub
	Mul
	Div    // an integer over 0 is 0
	Min    // as Go's
	Max    // as Go's
	And    // on the encodings of any type
	Or     // likewise
	Xor    // likewise
	Shl    // by any count, read as unsigned, as in Go
	Shr    // likewise; arithmetic if Signed
	Eq     // a Bool, from two numbers of one type
	Lt     // likewise
	Le     // likewise
	FMA    // a*b + c for floats, rounded once
	Select // of a Bool and two numbers: the first number if it is true
)

// Step computes one value.
type Step struct {
	Op   Op
	Type Type
	Args [3]int // earlier steps; see Operands
	Imm  uint64
}

// Operands returns the steps whose values s uses.
func (s Step) Operands() []int {
	switch {
	case s.Op <= Const:
		return nil
	case s.Op <= Bitcast:
		return s.Args[:1]
	case s.Op <= Le:
		return s.Args[:2]
	}
	return s.Args[:]
}

// Output puts the value of a step, which must not be a Bool, at a byte offset of the result.
type Output struct{ Offset, Step int }

// Program combines two elements. Bytes of the result that no Output covers are zero.
type Program struct {
	Size, Align int // of an element
	Steps       []Step
	Outputs     []Output
	// Key is equal for equal programs, and its text is the same in every process.
	Key unique.Handle[string]
	// Compile returns g.Generate of this program. Back ends go through it, so that the linker
	// drops their generators from a binary that never calls New.
	Compile func(g Generator) string
}

// New returns a program, which keeps the slices.
func New(size, align int, steps []Step, outputs []Output) *Program {
	p := &Program{Size: size, Align: align, Steps: steps, Outputs: outputs}
	p.Key = unique.Make(fmt.Sprint(size, align, steps, outputs))
	p.Compile = func(g Generator) string { return g.Generate(p) }
	return p
}

// Generator turns programs into code for one target.
type Generator interface {
	// Generate returns the text of kernels that fold with p, giving the simulator's bits. A fold of one
	// source copies it. The same program always gives the same text.
	Generate(p *Program) string
}
