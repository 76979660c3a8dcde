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
	to := address(dst)
	bytes := uintptr(len(dst)) * unsafe.Sizeof(dst[0])
	for i, src := range srcs {
		if len(src) != len(dst) {
			return fmt.Errorf("reduce.Apply: source %d has %d elements, dst has %d", i, len(src), len(dst))
		}
		if gap := uintptr(address(src)) - uintptr(to); gap != 0 && min(gap, -gap) < bytes {
			return fmt.Errorf("reduce.Apply: source %d partly overlaps dst", i)
		}
	}
	if len(srcs) == 2 {
		k.FoldPair(to, address(srcs[0]), address(srcs[1]), int(bytes))
		return nil
	}
	pointers := make([]unsafe.Pointer, 0, stackSources)
	for _, src := range srcs {
		pointers = append(pointers, address(src))
	}
	k.Fold(fold.Pass{Ranks: len(srcs)}, []unsafe.Pointer{to}, pointers, int(bytes)/k.Type.Size)
	return nil
}

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }
