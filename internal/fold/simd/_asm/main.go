// Command _asm writes the assembly of package simd, and the Go that calls it,
// into the parent directory.
//
// The table says which routines exist, ops.go and lanes.go what their steps
// are, and routine.go how a routine is laid out. AVX2 and AVX-512 share all of
// that, and differ only where the code asks for the level. The binary forms of
// the AVX2 routines are laid out in binary.go.
//
// It writes those of package column too, which shares the operators. Their layout
// is in column.go, and their tables are in steps.go and transpose.go.
//
// Operands are in Go's order, the reverse of Intel's: second source, first
// source, destination.
package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/printer"

	"github.com/gompirun/gompi/internal/fold/simd/_asm/output"
)

func main() {
	for _, l := range levels {
		output.Assembly("../"+strings.ToLower(l.name)+"_amd64.s", assembly(l), config)
	}
	output.Go("../routines_amd64.go", dispatch())
	output.Assembly("../../column/avx2_amd64.s", columnAssembly(), config)
	output.Go("../../column/routines_amd64.go", columnDeclarations())
}

var config = printer.Config{Name: "_asm"}

// assembly returns every routine at one level.
func assembly(l level) *build.Context {
	ctx := build.NewContext()
	for _, r := range table(l) {
		e := emitter{Context: ctx, level: l, routine: r}
		e.function()
		if l == avx2 && r.hasBinary() {
			e.binary()
		}
	}
	return ctx
}

// dispatch returns the declarations, and for each level a switch over them.
// Direct calls let a job stay on its caller's stack, as function values would not.
func dispatch() []byte {
	var b bytes.Buffer
	line := func(text string, args ...any) { fmt.Fprintf(&b, text+"\n", args...) }
	line("// %s\n\npackage simd\n\nvar routineNames = []string{", config.GeneratedWarning())
	for _, r := range table(levels[0]) {
		line("%q,", r.name())
	}
	line("}")
	for _, l := range levels {
		line("\n// run%s has the stack check at which the scheduler can step in.", l.name)
		line("//\n//go:noinline\nfunc run%s(r Routine, j *Job) {\nswitch r {", l.name)
		for i, r := range table(l) {
			line("case %d:\n%s(j)", i+1, l.symbol(r))
		}
		line("}\n}")
		for _, r := range table(l) {
			line("\n//go:noescape\nfunc %s(j *Job)", l.symbol(r))
		}
	}
	dispatchBinary(line)
	return b.Bytes()
}

// dispatchBinary writes the same for the binary forms, which have the numbers of their routines.
func dispatchBinary(line func(text string, args ...any)) {
	each := func(write func(number int, symbol string)) {
		for i, r := range table(avx2) {
			if r.hasBinary() {
				write(i+1, binarySymbol(r))
			}
		}
	}
	line("\nvar binaryForms = [%d]Binary{", len(table(avx2))+1)
	each(func(number int, _ string) { line("%d: %[1]d,", number) })
	line("}\n\n// runBinary has the stack check at which the scheduler can step in.")
	line("//\n//go:noinline\nfunc runBinary(b Binary, %s) {\nswitch b {", binaryParameters)
	each(func(number int, symbol string) { line("case %d:\n%s(dst, x, y, bytes)", number, symbol) })
	line("}\n}")
	each(func(_ int, symbol string) { line("\n//go:noescape\nfunc %s(%s)", symbol, binaryParameters) })
}
