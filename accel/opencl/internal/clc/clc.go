// Package clc generates the OpenCL C of all kernels. Each program is OpenCL C 1.2, and has one kernel.
//
// A built-in operator and a defined one differ only in three types and three functions, around which the same fold is
// written. Kernels take their operands' addresses in their one argument, and cut their work up as package kernelplan
// says. This package keeps no state, so everything here may run concurrently.
package clc

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// KernelName is the name of each program's kernel.
const KernelName = "work"

var (
	//go:embed common.cl
	commonSource string
	//go:embed lanes.cl
	lanesSource string
	//go:embed fold.cl
	foldSource string
	//go:embed scan.cl
	scanSource string
	//go:embed rows.cl
	rowsSource string
	//go:embed move.cl
	moveSource string
	//go:embed fill.cl
	fillSource string
	//go:embed box.cl
	boxSource string
	//go:embed accumulate.cl
	accumulateSource string
	//go:embed limbs.cl
	limbsSource string
)

// Generator writes programs for one shape of launch. It implements ir.Generator.
type Generator struct {
	GroupSize int // the work-items of a work-group
	Span      int // the consecutive packets, units or terms that a work-group takes at a time
	// TwoSources says that a fold gets no more. It then needs fewer registers, so more of a GPU's work-items are resident.
	TwoSources bool
	// ForNVIDIA says that the compiler is NVIDIA's, which takes inline PTX.
	ForNVIDIA bool
}

// Generate returns the program that folds with a defined operator. Its argument is FoldArgs.
func (g Generator) Generate(p *ir.Program) string { return g.rows(defined(p, g.ForNVIDIA), foldSource) }

// Fold is Generate for a built-in operator.
func (g Generator) Fold(v kernelplan.Variant) string { return g.rows(builtIn(v), foldSource) }

// Scan is Fold for the kernel that gives destination i the fold of sources 0 to i.
func (g Generator) Scan(v kernelplan.Variant) string { return g.rows(builtIn(v), scanSource) }

// Move returns the program whose argument is MoveArgs.
func (g Generator) Move() string {
	return g.begin() + define("MOVES", len(MoveArgs{}.Moves)) + define("ADDRESSES", len(MoveArgs{}.Addresses)) + moveSource
}

// Fill returns the program whose argument is FillArgs.
func (g Generator) Fill() string { return g.begin() + fillSource }

// Boxes returns the program whose argument is BoxArgs.
func (g Generator) Boxes() string {
	return g.begin() + define("BOXES", len(BoxArgs{})) + define("AXES", driver.MaxBoxAxes) + boxSource
}

// Accumulate returns the program that adds terms to the state of an exact sum. Its argument is AccumulateArgs.
func (g Generator) Accumulate(t exact.Terms) string {
	return g.begin() + define("FLOAT_BYTES", t.Width()) + define("FACTORS", t.Operands()) + stateSource + accumulateSource
}

// Limbs returns the program that turns that state into an exact.Sum, and clears it. It takes the same argument, and one work-group.
func (g Generator) Limbs() string { return g.begin() + stateSource + limbsSource }

func (g Generator) begin() string {
	return define("KERNEL_NAME", KernelName) + define("GROUP_SIZE", g.GroupSize) + define("SPAN", g.Span) + commonSource
}

func define[T int | string](name string, value T) string {
	return fmt.Sprintf("#define %s %v\n", name, value)
}

// An operator is what a fold needs to know of its arithmetic.
type operator struct {
	srcSize, dstSize, lanes int
	// source defines the types Src and Dst, which are in memory, the type Value, and these functions:
	//
	//	Value decode(Src x)
	//	Value combine(Value x, Value y), where x comes from the lower ranks
	//	Dst encode(Value x, ulong ranks, ulong factor)
	source string
}

// rows returns a program that applies piece, which defines a function on some lanes, to packets and to loose elements.
func (g Generator) rows(o operator, piece string) string {
	var text strings.Builder
	instantiate := func(name string, lanes int, srcWord, dstWord string) {
		text.WriteString(define("NAMED(name)", "name##"+name) + define("N", lanes) + define("SRC_WORD", srcWord) + define("DST_WORD", dstWord))
		text.WriteString(lanesSource + piece + "#undef NAMED\n#undef N\n#undef SRC_WORD\n#undef DST_WORD\n")
	}
	text.WriteString(g.begin() + define("LANES", o.lanes) + define("MAX_OPERANDS", driver.MaxOperands) + define("ROW_WORDS", len(FoldArgs{}.Rows)))
	if g.TwoSources {
		text.WriteString(define("TWO_SOURCES", 1))
	}
	text.WriteString(foldArgsSource + o.source)
	instantiate("OfElement", 1, "Src", "Dst")
	if o.lanes > 0 {
		instantiate("OfPacket", o.lanes, widestWord(o.lanes*o.srcSize), widestWord(o.lanes*o.dstSize))
	}
	return text.String() + rowsSource
}

// widestWord names the type in which a packet of so many bytes is loaded and stored.
func widestWord(bytes int) string {
	switch bytes {
	case 4:
		return "uint"
	case 8:
		return "uint2"
	}
	return "uint4"
}
