package reduce

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// stackSources is the most sources for which Apply does not allocate.
const stackSources = 16

// Apply sets dst to the element-wise reduction of srcs, with the bits that a
// collective gives when rank i passes srcs[i].
//
// There must be at least one source, and all slices must have one length. dst
// may be exactly any of the sources; a partial overlap with one is an error.
// After an error dst is unchanged.
func Apply[T any](op Op, dst []T, srcs ...[]T) error {
	k, err := fold.Resolve[T](*opaque.Unwrap(&op))
	if err != nil {
		return fmt.Errorf("reduce.Apply: %w", err)
	}
	if len(srcs) == 0 {
		return errors.New("reduce.Apply: no sources")
	}
	to := unsafe.Pointer(unsafe.SliceData(dst))
	bytes := uintptr(len(dst) * k.Element.Size)
	pointers := make([]unsafe.Pointer, 0, stackSources)
	for i, src := range srcs {
		if len(src) != len(dst) {
			return fmt.Errorf("reduce.Apply: source %d has %d elements, dst has %d", i, len(src), len(dst))
		}
		from := unsafe.Pointer(unsafe.SliceData(src))
		if gap := uintptr(from) - uintptr(to); gap != 0 && min(gap, -gap) < bytes {
			return fmt.Errorf("reduce.Apply: source %d partly overlaps dst", i)
		}
		pointers = append(pointers, from)
	}
	k.Fold(fold.Pass{Ranks: len(srcs)}, []unsafe.Pointer{to}, pointers, int(bytes)/k.Type.Size)
	return nil
}
