package cuda

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

// A stage says whether a fold's sources or its destinations are partial results, as the results of a
// wide fold are too. Only the 16- and 8-bit floats have kernels for stages other than whole.
type stage uint8

const (
	whole stage = iota
	toPartial
	fromPartial
	stages
)

// A variant describes a fold in terms of the kernel that computes it. Many pairs of operator and
// type share a kernel.
type variant struct {
	kind             fold.Kind
	code             fold.Code
	stage            stage
	srcSize, dstSize int // of the kernel's elements
	scale            int // the kernel's elements in one of the caller's
	ranks            int // 0 if an average multiplies by the factor
	factor           float64
	program          *ir.Program // of a defined operator, which has no entry
}

// copyBytes is a fold that leaves its one source as it is.
var copyBytes = variant{kind: fold.Uint8, code: fold.BitOr, srcSize: 1, dstSize: 1, scale: 1}

// variantOf returns the variant, among those that kernels/src/matrix.cuh instantiates, that
// computes k.
func variantOf(k *fold.Kernel, pass fold.Pass) variant {
	v := variant{kind: k.Type.Kind, code: k.Code, scale: 1, ranks: k.Divisor(pass), factor: k.Factor}
	v.dstSize, v.srcSize = k.Widths(pass)
	if v.program = k.Program; v.program != nil {
		return v
	}
	if v.code == fold.Avg && pass.ToPartial {
		v.code = fold.Sum
	}
	switch v.kind {
	case fold.Bool:
		v.kind = fold.Uint8
	case fold.Int8, fold.Int16, fold.Int32, fold.Int64:
		if v.code != fold.Min && v.code != fold.Max && v.code != fold.Avg {
			v.kind += fold.Uint8 - fold.Int8
		}
	case fold.Complex64, fold.Complex128:
		if v.code != fold.Prod {
			v.kind -= fold.Complex64 - fold.Float32
			v.srcSize, v.dstSize, v.scale = v.srcSize/2, v.dstSize/2, 2
		}
	case fold.Float16, fold.BFloat16, fold.Float8E4M3, fold.Float8E5M2:
		switch wide := pass.ToPartial || k.IsWide(); {
		case pass.FromPartial && wide:
			v.kind = fold.Float32
		case pass.FromPartial:
			v.stage = fromPartial
		case wide:
			v.stage = toPartial
		}
	}
	return v
}

// alignment is that of the kernel's elements of the given size, as in Go.
func (v variant) alignment(size int) uint64 {
	switch {
	case v.program != nil:
		return uint64(v.program.Align)
	case v.kind == fold.Complex64:
		return 4
	}
	return uint64(min(size, 8))
}

// A form is one of the kernels that a variant has, or one of those that need no operator.
type form uint8

const (
	twoSources  form = iota // or one
	manySources             // up to maxOperands, and it also folds parts and lists
	scan                    // only for the stage whole
	guardedFold             // as manySources, and only for the variants that have a guard
	fewMoves
	manyMoves
	fewGuardedMoves
	manyGuardedMoves
	guardEnter
	guardLeave
	copyBoxes
	forms
)

// hasGuard reports whether the variant has the form guardedFold.
func (v variant) hasGuard() bool {
	integer := v.kind >= fold.Int8 && v.kind <= fold.Uint64
	return v.program == nil && v.stage != fromPartial && (v.code == fold.Sum || v.code == fold.Avg && !integer)
}

func formFor(sources int) form {
	if sources > 2 {
		return manySources
	}
	return twoSources
}

// An entry is a kernel in an image.
type entry struct {
	kind  fold.Kind
	code  fold.Code
	stage stage
	form  form
}

var moveEntries = [...]entry{{form: fewMoves}, {form: manyMoves}}

func (v variant) entry(f form) entry { return entry{v.kind, v.code, v.stage, f} }

// entries is how many values entry.index has.
const entries = int(fold.Limb+1) * int(fold.User) * int(stages) * int(forms)

func (e entry) index() int {
	return ((int(e.kind)*int(fold.User)+int(e.code))*int(stages)+int(e.stage))*int(forms) + int(e.form)
}

func (e entry) name() string {
	last := [forms]string{
		twoSources: "2", manySources: "16", scan: "scan", guardedFold: "guarded",
		fewMoves: "move_8", manyMoves: "move_100", fewGuardedMoves: "move_8_guarded", manyGuardedMoves: "move_100_guarded",
		guardEnter: "guard_enter", guardLeave: "guard_leave", copyBoxes: "copy_boxes",
	}[e.form]
	if e.form >= fewMoves {
		return last
	}
	suffix := [stages]string{toPartial: "_topartial", fromPartial: "_frompartial"}[e.stage]
	return fmt.Sprintf("%v_%v%s_%s", e.code, e.kind, suffix, last)
}

// family names the image that holds the entry.
func (e entry) family() string {
	if e.form == copyBoxes {
		return "box"
	}
	if e.form >= fewMoves {
		return "move"
	}
	switch e.kind {
	case fold.Uint8, fold.Uint16, fold.Uint32, fold.Uint64:
		return (e.kind - (fold.Uint8 - fold.Int8)).String()
	case fold.Complex64, fold.Complex128:
		return (e.kind - (fold.Complex64 - fold.Float32)).String()
	case fold.LocInt32, fold.LocInt64, fold.LocFloat32, fold.LocFloat64:
		return "loc"
	}
	return e.kind.String()
}

// allEntries yields every entry, some more than once.
func allEntries(yield func(entry) bool) {
	for f := fewMoves; f < forms; f++ {
		if !yield(entry{form: f}) {
			return
		}
	}
	for _, k := range slices.Concat(fold.Builtins(), fold.Derived()) {
		for _, pass := range []fold.Pass{{}, {ToPartial: true}, {FromPartial: true}, {FromPartial: true, ToPartial: true}} {
			v := variantOf(k, pass)
			if !yield(v.entry(twoSources)) || !yield(v.entry(manySources)) || v.stage == whole && pass == (fold.Pass{}) && !yield(v.entry(scan)) {
				return
			}
			if v.hasGuard() && !yield(v.entry(guardedFold)) {
				return
			}
		}
	}
}
