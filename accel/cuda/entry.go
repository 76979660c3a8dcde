package cuda

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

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
func hasGuard(v kernelplan.Variant) bool {
	integer := v.Kind >= fold.Int8 && v.Kind <= fold.Uint64
	return v.Program == nil && v.Stage != kernelplan.FromPartial && (v.Code == fold.Sum || v.Code == fold.Avg && !integer)
}

func formFor(sources int) form {
	if sources > 2 {
		return manySources
	}
	return twoSources
}

// An entry is a kernel in an image.
type entry struct {
	kernelplan.Operator
	form form
}

var moveEntries = [...]entry{{form: fewMoves}, {form: manyMoves}}

// entries is how many values entry.index has.
const entries = kernelplan.Operators * int(forms)

func (e entry) index() int { return e.Index()*int(forms) + int(e.form) }

func (e entry) name() string {
	last := [forms]string{
		twoSources: "2", manySources: "16", scan: "scan", guardedFold: "guarded",
		fewMoves: "move_8", manyMoves: "move_100", fewGuardedMoves: "move_8_guarded", manyGuardedMoves: "move_100_guarded",
		guardEnter: "guard_enter", guardLeave: "guard_leave", copyBoxes: "copy_boxes",
	}[e.form]
	if e.form >= fewMoves {
		return last
	}
	suffix := [kernelplan.Stages]string{kernelplan.ToPartial: "_topartial", kernelplan.FromPartial: "_frompartial"}[e.Stage]
	return fmt.Sprintf("%v_%v%s_%s", e.Code, e.Kind, suffix, last)
}

// family names the image that holds the entry.
func (e entry) family() string {
	if e.form == copyBoxes {
		return "box"
	}
	if e.form >= fewMoves {
		return "move"
	}
	switch e.Kind {
	case fold.Uint8, fold.Uint16, fold.Uint32, fold.Uint64:
		return (e.Kind - (fold.Uint8 - fold.Int8)).String()
	case fold.Complex64, fold.Complex128:
		return (e.Kind - (fold.Complex64 - fold.Float32)).String()
	case fold.LocInt32, fold.LocInt64, fold.LocFloat32, fold.LocFloat64:
		return "loc"
	}
	return e.Kind.String()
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
			v := kernelplan.VariantOf(k, pass)
			if !yield(entry{v.Operator, twoSources}) || !yield(entry{v.Operator, manySources}) || v.Stage == kernelplan.Whole && pass == (fold.Pass{}) && !yield(entry{v.Operator, scan}) {
				return
			}
			if hasGuard(v) && !yield(entry{v.Operator, guardedFold}) {
				return
			}
		}
	}
}
