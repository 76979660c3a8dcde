// Package foldtest makes operands for tests of folds, and checks their results.
//
// Operands are byte slices that the caller owns, aligned for their items. Where
// a function takes partial, the items are partial results and not elements. All
// functions may run concurrently.
package foldtest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/minifloat"
)

var native = binary.NativeEndian

// layout returns the kind and size of the items in an operand of k.
func layout(k *fold.Kernel, partial bool) (fold.Kind, int) {
	if k.Program != nil {
		return fold.Opaque, k.Type.Size // a defined operator specifies the bits of its NaNs too
	}
	if partial && k.PartialSize != k.Type.Size {
		return fold.Float32, k.PartialSize
	}
	return k.Type.Kind, k.Type.Size
}

// resultLayout is layout for a destination, whose results may be wide.
func resultLayout(k *fold.Kernel, partial bool) (fold.Kind, int) {
	return layout(k, partial || k.IsWide())
}

// Reference folds srcs, which have one length, in portable Go whatever the
// active level, and returns the result in new memory.
func Reference(k *fold.Kernel, p fold.Pass, srcs [][]byte) []byte {
	_, srcSize := layout(k, p.FromPartial)
	_, dstSize := resultLayout(k, p.ToPartial)
	count := len(srcs[0]) / srcSize
	pointers := make([]unsafe.Pointer, len(srcs))
	for i, src := range srcs {
		pointers[i] = unsafe.Pointer(unsafe.SliceData(src[:count*srcSize]))
	}
	dst := unsafe.Pointer(&make([]uint64, count*dstSize/8+1)[0])
	k.FoldAt(fold.None, p, []unsafe.Pointer{dst}, pointers, count)
	return unsafe.Slice((*byte)(dst), count*dstSize)
}

// Diff describes the first item of a destination in which got differs from want, or returns nil.
// Any NaN equals any NaN, unless k has a Program; all other bits count, padding included.
func Diff(got, want []byte, k *fold.Kernel, partial bool) error {
	kind, size := resultLayout(k, partial)
	if len(got) != len(want) || len(got)%size != 0 {
		return fmt.Errorf("%s on %s: got %d bytes, want %d, in items of %d", k.Name, k.Type.Name, len(got), len(want), size)
	}
	if bytes.Equal(got, want) {
		return nil
	}
	for at := 0; at < len(got); at += size {
		if g, w := got[at:at+size], want[at:at+size]; !bytes.Equal(g, w) && !equalButForNaNs(kind, g, w) {
			return fmt.Errorf("%s on %s: element %d of %d is %s, want %s",
				k.Name, k.Type.Name, at/size, len(got)/size, show(kind, g), show(kind, w))
		}
	}
	return nil
}

// floatsOf returns the kind, size and number of the floats at the start of an item.
func floatsOf(kind fold.Kind) (float fold.Kind, size, n int) {
	switch kind {
	case fold.Float32, fold.LocFloat32:
		return fold.Float32, 4, 1
	case fold.Float64, fold.LocFloat64:
		return fold.Float64, 8, 1
	case fold.Complex64:
		return fold.Float32, 4, 2
	case fold.Complex128:
		return fold.Float64, 8, 2
	case fold.Float16, fold.BFloat16:
		return kind, 2, 1
	case fold.Float8E4M3, fold.Float8E5M2:
		return kind, 1, 1
	default:
		return fold.Opaque, 0, 0
	}
}

func equalButForNaNs(kind fold.Kind, a, b []byte) bool {
	float, size, n := floatsOf(kind)
	for range n {
		bothNaN := math.IsNaN(value(float, a)) && math.IsNaN(value(float, b))
		if !bothNaN && !bytes.Equal(a[:size], b[:size]) {
			return false
		}
		a, b = a[size:], b[size:]
	}
	return bytes.Equal(a, b)
}

// value decodes the float at the start of b.
func value(float fold.Kind, b []byte) float64 {
	switch float {
	case fold.Float64:
		return math.Float64frombits(native.Uint64(b))
	case fold.Float32:
		return float64(math.Float32frombits(native.Uint32(b)))
	case fold.Float16:
		return float64(minifloat.Float16(native.Uint16(b)).Float32())
	case fold.BFloat16:
		return float64(minifloat.BFloat16(native.Uint16(b)).Float32())
	case fold.Float8E4M3:
		return float64(minifloat.Float8E4M3(b[0]).Float32())
	default:
		return float64(minifloat.Float8E5M2(b[0]).Float32())
	}
}

// show prints the first bytes of an item, and the floats among them.
func show(kind fold.Kind, item []byte) string {
	text := fmt.Sprintf("[% .32x]", item)
	float, size, n := floatsOf(kind)
	for i := range n {
		text += fmt.Sprintf(" %g", value(float, item[i*size:]))
	}
	return text
}
