package grid

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/strided"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Box is a rectangular part of an array of any dimension. Its element (i, j, ...) is element i*Stride[0] + j*Stride[1] + ...
// of Data. For the blas64.General of a gonum matrix, Size is {Rows, Cols} and Stride is {Stride, 1}.
type Box[T any] struct {
	Data   accel.Buffer[T] // it begins with the box's first element
	Size   []int
	Stride []int // in elements, and 0 or more; nil for a box that is dense and row-major
}

// Copy copies the elements of src to those of dst, which has the same size, and touches none between them. The boxes may be in any two
// kinds of memory, and may overlap: dst gets what src held before the call. Within one device it is one kernel.
// The rows of dst must not overlap or interleave.
func Copy[T any](dst, src Box[T]) error {
	if err := copyBox(dst, src); err != nil {
		return fmt.Errorf("grid: copy: %w", err)
	}
	return nil
}

func copyBox[T any](dst, src Box[T]) error {
	t, err := fold.TypeOf[T]()
	if err != nil {
		return err
	}
	if !slices.Equal(dst.Size, src.Size) {
		return fmt.Errorf("dst has the size %v and src has %v", dst.Size, src.Size)
	}
	to, from := *opaque.Unwrap(&dst.Data), *opaque.Unwrap(&src.Data)
	if err := cmp.Or(dst.complete(), to.Writable()); err != nil {
		return fmt.Errorf("dst: %w", err)
	}
	if err := dst.checkDistinct(); err != nil {
		return fmt.Errorf("dst: %w", err)
	}
	if err := cmp.Or(src.complete(), from.Readable()); err != nil {
		return fmt.Errorf("src: %w", err)
	}
	return offload.CopyBox(offload.Box{Dst: to, Src: from, Shape: strided.Of(t.Size, dst.Size, dst.Stride, src.Stride)})
}

// complete sets the strides of a dense box, and returns an error unless the box lies within its data.
func (b *Box[T]) complete() error {
	negative := func(n int) bool { return n < 0 }
	if b.Stride == nil {
		b.Stride = strided.Dense(b.Size) // if that overflows, an inner axis is too long
	} else if len(b.Stride) != len(b.Size) || slices.ContainsFunc(b.Stride, negative) {
		return fmt.Errorf("the strides are %v: want one of 0 or more for each of the %d axes", b.Stride, len(b.Size))
	}
	if len(b.Size) == 0 || slices.ContainsFunc(b.Size, negative) {
		return fmt.Errorf("the size is %v: want a length of 0 or more for each axis", b.Size)
	}
	if slices.Contains(b.Size, 0) {
		return nil
	}
	left := b.Data.Len() - 1
	for axis, n := range slices.Backward(b.Size) {
		if left < 0 || b.Stride[axis] > 0 && n-1 > left/b.Stride[axis] {
			return fmt.Errorf("a box of the size %v does not fit in its %d elements", b.Size, b.Data.Len())
		}
		left -= (n - 1) * b.Stride[axis]
	}
	return nil
}

// checkDistinct returns an error unless the axes of a complete box nest: one step along each is longer than the span of all axes with shorter strides.
func (b *Box[T]) checkDistinct() error {
	var axes []strided.Axis
	for axis, n := range b.Size {
		if n == 0 {
			return nil
		}
		if n > 1 {
			axes = append(axes, strided.Axis{Count: n, Dst: b.Stride[axis]})
		}
	}
	slices.SortFunc(axes, func(a, b strided.Axis) int { return cmp.Compare(a.Dst, b.Dst) })
	reach := 0
	for _, a := range axes {
		if a.Dst <= reach {
			return errors.New("its rows overlap or interleave, so it could have an element twice")
		}
		reach += (a.Count - 1) * a.Dst
	}
	return nil
}
