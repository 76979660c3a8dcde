package kernelplan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// These functions take the arguments of the methods of driver.Kernels, and return the variant that does the work. They refuse
// what would fault on a device, since that ends its context for the whole process.

// Fold is for driver.Kernels.Fold.
func Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) (Variant, error) {
	switch {
	case k.Code == fold.User:
		return Variant{}, fmt.Errorf("operator %s on %s is not built in: %w", k.Name, k.Type.Name, driver.ErrUnsupported)
	case len(dsts) == 0 || len(srcs) == 0:
		return Variant{}, errors.New("a fold needs a source and a destination")
	case k.Code == fold.Avg && !pass.ToPartial && pass.Ranks < 1:
		return Variant{}, fmt.Errorf("an average over %d ranks", pass.Ranks)
	}
	v := VariantOf(k, pass)
	if !v.accepts(dsts, srcs) {
		return v, fmt.Errorf("an operand of %s is not aligned as %s requires", k.Name, k.Type.Name)
	}
	return v, CheckCount(count)
}

// FoldParts is for driver.Kernels.FoldParts.
func FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) (Variant, error) {
	if err := driver.CheckOneKernel(k, len(dsts), len(srcs), len(parts)); err != nil {
		return Variant{}, err
	}
	if slices.ContainsFunc(parts, func(p driver.Part) bool { return p.First < 0 || p.Count <= 0 }) {
		return Variant{}, errors.New("a part of a fold is empty, or starts before its sources")
	}
	return Fold(k, fold.Pass{Ranks: len(srcs)}, dsts, srcs, 0)
}

// FoldList is for driver.Kernels.FoldList.
func FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) (Variant, error) {
	if err := list.Check(k); err != nil {
		return Variant{}, err
	}
	dsts, srcs := list.Vector(0)
	return Fold(k, pass, dsts, srcs, 0)
}

// CheckVectors is the rest of FoldList's check. It is apart, for a back end that remembers lists.
func (v Variant) CheckVectors(list *driver.List) error {
	for i := range list.Counts {
		if !v.accepts(list.Vector(i)) {
			return fmt.Errorf("an operand of vector %d of a list is not aligned as its elements require", i)
		}
	}
	return nil
}

// Scan is for driver.Kernels.Scan.
func Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) (Variant, error) {
	if err := driver.CheckOneKernel(k, len(dsts), len(srcs), len(srcs)); err != nil {
		return Variant{}, err
	}
	return Fold(k, fold.Pass{Ranks: len(srcs)}, dsts, srcs, count)
}

func (v Variant) accepts(dsts, srcs []driver.Addr) bool {
	return aligned(srcs, 0, v.alignment(v.SrcSize)) && aligned(dsts, 0, v.alignment(v.DstSize))
}

// CheckCount returns an error for a negative number of elements or bytes.
func CheckCount(count int) error {
	if count < 0 {
		return fmt.Errorf("a count of %d: it must not be negative", count)
	}
	return nil
}
