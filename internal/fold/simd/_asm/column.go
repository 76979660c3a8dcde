package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A columnRoutine is a routine of package column. It loops over up to four columns, of which those
// that it writes come first, and may write one that it reads.
type columnRoutine struct {
	name     string
	operator                // of a routine that is a fold of two columns
	before   func(*emitter) // runs before the loop, or is nil
	vector   func(*emitter) // does the work for one vector of each column
}

// The general registers of the interpreter. A routine may change RAX, RBX and RDX, and the last two here.
var (
	current, last = reg.R12, reg.R13 // addresses of instructions
	frameEnd      = reg.R14          // the end of the first column
	firstIndex    = reg.R15          // minus the length of a column
	columnEnds    = []reg.Register{reg.R8, reg.R9, reg.R10, reg.R11}
	columnIndex   = reg.RCX // rises from firstIndex to zero
	elementAt     = reg.RSI
	stride        = reg.RDI
)

// column addresses the current vector of the routine's nth column.
func column(n int) operand.Mem { return operand.Mem{Base: columnEnds[n], Index: columnIndex, Scale: 1} }

// member addresses a field, such as tile_frame, of a struct of package column.
func member(name string, base reg.Register) operand.Mem {
	return operand.Mem{Symbol: operand.Symbol{Name: name}, Base: base}
}

func columnRoutines() []columnRoutine { return append(columnSteps(), transposes()...) }

// columnAssembly returns the interpreter, which is one function: a call for each instruction would
// take as long as its routine does. Its loops are not aligned, because the Go assembler does not
// finish a function with so many PCALIGN directives.
func columnAssembly() *build.Context {
	e := &emitter{Context: build.NewContext(), level: avx2}
	e.declare("avx2Run", "tile")
	e.Load(e.Param("j"), reg.RAX)
	e.MOVQ(member("tile_first", reg.RAX), current)
	e.MOVQ(member("tile_last", reg.RAX), last)
	e.MOVQ(member("tile_frame", reg.RAX), frameEnd)
	e.MOVQ(member("tile_columnBytes", reg.RAX), firstIndex)
	e.ADDQ(firstIndex, frameEnd)
	e.NEGQ(firstIndex)

	e.label("decode")
	for i, end := range columnEnds {
		e.MOVQ(member("instruction_columns", current).Offset(8*i), end)
		e.ADDQ(frameEnd, end)
	}
	e.MOVQ(firstIndex, columnIndex)
	e.MOVQ(member("instruction_routine", current), reg.RAX)
	e.search(columnRoutines(), 0)

	e.label("next")
	e.CMPQ(current, last)
	e.LEAQ(member("instruction__size", current), current)
	e.JNE(e.ref("decode"))
	e.VZEROUPPER()
	e.RET()
	return e.Context
}

// search writes routines, which are numbered from first, and a binary search for the one whose number is in RAX.
func (e *emitter) search(routines []columnRoutine, first int) {
	if len(routines) == 1 {
		e.columnLoop(routines[0])
		return
	}
	half := len(routines) / 2
	upper := fmt.Sprint("from", first+half)
	e.CMPQ(reg.RAX, operand.U32(first+half))
	e.JAE(e.ref(upper))
	e.search(routines[:half], first)
	e.label(upper)
	e.search(routines[half:], first+half)
}

func (e *emitter) columnLoop(r columnRoutine) {
	e.operator = r.operator
	for _, before := range []func(*emitter){r.setUp, r.before} {
		if before != nil {
			before(e)
		}
	}
	e.label(r.name)
	r.vector(e)
	e.ADDQ(operand.U8(e.bytes), columnIndex)
	e.JNZ(e.ref(r.name))
	e.JMP(e.ref("next"))
}

// columnDeclarations returns the Go side of the interpreter.
func columnDeclarations() []byte {
	var b bytes.Buffer
	fmt.Fprintf(&b, "// %s\n\npackage column\n\nvar routineNames = []string{\n", config.GeneratedWarning())
	for _, r := range columnRoutines() {
		fmt.Fprintf(&b, "%q,\n", r.name)
	}
	fmt.Fprintln(&b, "}\n\n//go:noescape\nfunc avx2Run(j *tile)")
	return b.Bytes()
}
