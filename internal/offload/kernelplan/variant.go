// Package kernelplan plans the launches of a device's kernels, for all back ends that have any: which kernel computes a fold,
// how its operands are cut into aligned pieces, and how a fold of many operands is composed of several launches.
//
// It works on addresses alone, and touches no operand. Its functions may run concurrently.
package kernelplan

import (
	"math"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

// A Stage says whether a fold's sources or its destinations are partial results, as the results of a
// wide fold are too. Only the 16- and 8-bit floats have kernels for stages other than Whole.
type Stage uint8

// The stages.
const (
	Whole Stage = iota
	ToPartial
	FromPartial
	Stages // how many there are
)

// An Operator is the arithmetic of one built-in kernel. Many pairs of operator and type share one.
type Operator struct {
	Kind  fold.Kind
	Code  fold.Code
	Stage Stage
}

// Operators is how many values Operator.Index has.
const Operators = int(fold.Limb+1) * int(fold.User) * int(Stages)

// Index numbers the operators.
func (o Operator) Index() int {
	return (int(o.Kind)*int(fold.User)+int(o.Code))*int(Stages) + int(o.Stage)
}

// A Variant describes a fold in terms of the kernel that computes it.
type Variant struct {
	Operator
	Program          *ir.Program // of a defined operator, for which Operator names no kernel
	SrcSize, DstSize int         // of the kernel's elements
	Scale            int         // the kernel's elements in one of the caller's
	Ranks            int         // 0 if an average multiplies by the factor
	factor           float64
}

// CopyBytes is a fold that leaves its one source as it is.
var CopyBytes = Variant{Operator: Operator{Kind: fold.Uint8, Code: fold.BitOr}, SrcSize: 1, DstSize: 1, Scale: 1}

// VariantOf returns the variant that computes a pass of k.
func VariantOf(k *fold.Kernel, pass fold.Pass) Variant {
	v := Variant{Operator: Operator{Kind: k.Type.Kind, Code: k.Code}, Program: k.Program, Scale: 1, Ranks: k.Divisor(pass), factor: k.Factor}
	v.DstSize, v.SrcSize = k.Widths(pass)
	if v.Program != nil {
		return v
	}
	if v.Code == fold.Avg && pass.ToPartial {
		v.Code = fold.Sum
	}
	switch v.Kind {
	case fold.Bool:
		v.Kind = fold.Uint8
	case fold.Int8, fold.Int16, fold.Int32, fold.Int64:
		if v.Code != fold.Min && v.Code != fold.Max && v.Code != fold.Avg {
			v.Kind += fold.Uint8 - fold.Int8
		}
	case fold.Complex64, fold.Complex128:
		if v.Code != fold.Prod {
			v.Kind -= fold.Complex64 - fold.Float32
			v.SrcSize, v.DstSize, v.Scale = v.SrcSize/2, v.DstSize/2, 2
		}
	case fold.Float16, fold.BFloat16, fold.Float8E4M3, fold.Float8E5M2:
		switch wide := pass.ToPartial || k.IsWide(); {
		case pass.FromPartial && wide:
			v.Kind = fold.Float32
		case pass.FromPartial:
			v.Stage = FromPartial
		case wide:
			v.Stage = ToPartial
		}
	}
	return v
}

// Factor returns the bits of what an average multiplies by if Ranks is 0: a float64 for that kind, and otherwise a float32.
func (v Variant) Factor() uint64 {
	if v.Kind == fold.Float64 {
		return math.Float64bits(v.factor)
	}
	return uint64(math.Float32bits(float32(v.factor)))
}

// alignment is that of the kernel's elements of the given size, as in Go.
func (v Variant) alignment(size int) uint64 {
	switch {
	case v.Program != nil:
		return uint64(v.Program.Align)
	case v.Kind == fold.Complex64:
		return 4
	}
	return uint64(min(size, 8))
}
