package fold

import (
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"unsafe"
)

// A wide kernel is a built-in one on 16- or 8-bit floats without its final rounding. A scaled kernel is an average that
// multiplies by a factor where it would divide by the number of operands.

// widened returns the wide form of a built-in kernel on 16- or 8-bit floats.
func (k *Kernel) widened() *Kernel {
	wide := *k
	wide.ResultSize, wide.narrow, wide.wide = k.PartialSize, nil, nil
	wide.routines = routinesOf(k.Type.Kind, k.Code, true)
	return &wide
}

// IsWide reports whether the kernel's results are wider than its sources.
func (k *Kernel) IsWide() bool { return k.ResultSize != k.Type.Size }

// Wide returns the kernel that delivers as float32 what k would round to a 16- or 8-bit float.
func (k *Kernel) Wide() (*Kernel, error) {
	switch {
	case k.Code >= User:
		return nil, fmt.Errorf("user operator %q has no float32 result: only the built-in operators have", k.Name)
	case k.Code > Avg:
		return nil, fmt.Errorf("operator %s has no float32 result", k.Name)
	case k.wide == nil || k.Element != k.Type:
		return nil, fmt.Errorf("src has elements of %s, which is no 16- or 8-bit float", k.Element.Name)
	}
	return k.wide, nil
}

// ScaledSum returns the operator that adds, and then multiplies by factor. [Resolve] reports a bad factor.
func ScaledSum(factor float64) Op {
	return Op{code: Avg, scaled: true, factor: math.Float64bits(factor)}
}

func scaledName(factor float64) string {
	return "ScaledSum(" + strconv.FormatFloat(factor, 'g', -1, 64) + ")"
}

// scaledKernels keeps the latest scaled kernels on one type, so that a call with one of a few factors allocates nothing.
type scaledKernels struct {
	kernels [8]atomic.Pointer[Kernel]
	added   atomic.Uint32
}

// resolveScaled returns the kernel of a ScaledSum, given the bits of its factor.
func (e *entry) resolveScaled(bits uint64) (*Kernel, error) {
	cache, factor := &e.scaled, math.Float64frombits(bits)
	for i := range cache.kernels {
		if k := cache.kernels[i].Load(); k != nil && math.Float64bits(k.Factor) == bits {
			return k, nil
		}
	}
	average := e.kernels[Avg]
	if average == nil || average.multiply == nil {
		return nil, fmt.Errorf("operator ScaledSum is not defined on %s: it takes floats and complex numbers", e.typ.Name)
	}
	if math.IsNaN(factor) || math.IsInf(factor, 0) {
		return nil, fmt.Errorf("the factor of %s is not a finite number", scaledName(factor))
	}
	kind, rounded := average.Type.Kind, float64(float32(factor))
	if kind != Float64 && kind != Complex128 && (math.IsInf(rounded, 0) || rounded == 0 && factor != 0) {
		return nil, fmt.Errorf("the factor of %s is beyond the range of float32, in which %s is reduced", scaledName(factor), e.typ.Name)
	}
	k := average.scaledBy(factor)
	cache.kernels[cache.added.Add(1)%uint32(len(cache.kernels))].Store(k)
	return k, nil
}

// scaledBy returns the scaled form of an average of floats or complex numbers.
func (k *Kernel) scaledBy(factor float64) *Kernel {
	scaled := *k
	scaled.Name, scaled.Scaled, scaled.Factor = scaledName(factor), true, factor
	scaled.ID = hashID("\x00" + scaled.Name) // so that it is not that of a user operator with this name
	scaled.divide = func(x unsafe.Pointer, n, _ int) { k.multiply(x, n, factor) }
	if k.wide != nil {
		scaled.wide = scaled.widened()
	}
	return &scaled
}

// Divisor returns the number of operands that a kernel divides by in a pass, or 0 if it multiplies by its factor.
func (k *Kernel) Divisor(p Pass) int {
	if k.Scaled {
		return 0
	}
	return p.Ranks
}

// Derived returns the kernels that devices have beside [Builtins]: the sum of limbs, one scaled sum on each kind that
// has them, and the wide forms of all.
func Derived() []*Kernel {
	const factor = -1.0 / 3 // which no format holds exactly
	all := []*Kernel{matrix()[Limb].kernels[Sum]}
	for _, k := range Builtins() {
		if k.wide != nil {
			all = append(all, k.wide)
		}
		if k.multiply == nil {
			continue
		}
		scaled := k.scaledBy(factor)
		all = append(all, scaled)
		if scaled.wide != nil {
			all = append(all, scaled.wide)
		}
	}
	return all
}
