// Command exact writes the assembly of package exact, and the Go that calls it. It runs in the root of this
// module. The file portable.go of that package defines what the routines compute.
//
// Operands are in Go's order, the reverse of Intel's: second source, first source, destination.
package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/printer"

	"github.com/gompirun/gompi/internal/fold/simd/_asm/output"
)

// A level is an instruction set.
type level struct {
	name  string
	bytes int // in a vector
}

var (
	avx2   = level{"avx2", 32}
	avx512 = level{"avx512", 64}
)

// loads has the routine load for each value of exact.Terms.
var loads = []struct {
	terms string
	emit  func(*emitter)
}{
	{"Float32s", (*emitter).loadFloat32s},
	{"Float64s", (*emitter).loadFloat64s},
	{"Float32Products", (*emitter).loadFloat32Products},
	{"Float64Products", (*emitter).loadFloat64Products},
}

var config = printer.Config{Name: "_asm/exact"}

func main() {
	const dir = "../../exact/"
	for _, l := range []level{avx2, avx512} {
		output.Assembly(dir+l.name+"_amd64.s", assembly(l), config)
	}
	output.Go(dir+"routines_amd64.go", dispatch())
}

// assembly returns every routine at one level.
func assembly(l level) *build.Context {
	ctx := build.NewContext()
	for _, load := range loads {
		emit(ctx, l, "Load"+load.terms, load.emit)
	}
	emit(ctx, l, "Split", (*emitter).split)
	return ctx
}

// dispatch returns the declarations, and the functions that choose among them. Direct calls let a job stay on
// its caller's stack, as function values would not.
func dispatch() []byte {
	var b bytes.Buffer
	line := func(text string, args ...any) { fmt.Fprintf(&b, text+"\n", args...) }
	choose := func(name, portable string) {
		line("switch level {\ncase simd.AVX512:\n%s%s(j)\ncase simd.AVX2:\n%s%[2]s(j)", avx512.name, name, avx2.name)
		line("default:\n%s\n}", portable)
	}
	declare := func(name string) {
		line("\n//go:noescape\nfunc %s%s(j *job)\n\n//go:noescape\nfunc %s%[2]s(j *job)", avx2.name, name, avx512.name)
	}
	line("// %s\n\npackage exact\n\nimport %q", config.GeneratedWarning(), "github.com/gompirun/gompi/internal/fold/simd")
	line("\n// load has the stack check at which the scheduler can step in.")
	line("//\n//go:noinline\nfunc load(level simd.Level, t Terms, j *job) {\nswitch t {")
	for _, load := range loads {
		line("case %s:", load.terms)
		choose("Load"+load.terms, "portableLoad(t, j)")
	}
	line("}\n}\n\nfunc split(level simd.Level, j *job) {")
	choose("Split", "portableSplit(j)")
	line("}")
	for _, load := range loads {
		declare("Load" + load.terms)
	}
	declare("Split")
	return b.Bytes()
}
