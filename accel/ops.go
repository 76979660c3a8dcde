package accel

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

// Copy copies src to dst, which must be as long. They may be in any two places, and may
// overlap: dst gets what src held before the call.
func Copy[T any](dst, src Buffer[T]) error {
	err := checkCopy(dst, src)
	if err == nil {
		err = offload.Copy(dst.view(), src.view())
	}
	return describe("copy", err)
}

// CopyAsync queues a [Copy]. Both buffers are touched only when the stream gets there, Go
// memory included, which is kept alive until then.
func CopyAsync[T any](s *Stream, dst, src Buffer[T]) error {
	if s == nil {
		return describe("copy", errNilStream)
	}
	err := checkCopy(dst, src)
	if err == nil {
		err = s.engine().Copy(dst.view(), src.view())
	}
	return describe("copy", err)
}

func checkCopy[T any](dst, src Buffer[T]) error {
	if err := checkType[T](); err != nil {
		return err
	}
	if dst.Len() != src.Len() {
		return fmt.Errorf("dst has %d elements and src has %d", dst.Len(), src.Len())
	}
	return errors.Join(describe("dst", dst.view().Writable()), describe("src", src.view().Readable()))
}

// Fill sets every element of dst to value.
func Fill[T any](dst Buffer[T], value T) error {
	if err := checkFill(dst); err != nil {
		return err
	}
	if !dst.view().OnDevice() {
		elems := dst.Elems()
		for i := range elems {
			elems[i] = value
		}
		return nil
	}
	s, err := dst.view().Device().AcquireStream()
	if err == nil {
		err = cmp.Or(s.Fill(dst.view(), bytesOf(&value)), s.Release())
	}
	return describe("fill", err)
}

// FillAsync queues a [Fill].
func FillAsync[T any](s *Stream, dst Buffer[T], value T) error {
	if s == nil {
		return describe("fill", errNilStream)
	}
	if err := checkFill(dst); err != nil {
		return err
	}
	return describe("fill", s.engine().Fill(dst.view(), bytesOf(&value)))
}

func checkFill[T any](dst Buffer[T]) error {
	return describe("fill", errors.Join(checkType[T](), dst.view().Writable()))
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), sizeOf[T]()) }

// Reduce does what [reduce.Apply] does, with the same bits, for buffers in any kind of memory.
// All buffers have the same length, and dst either is one of the sources or overlaps none. The
// bandwidth model picks the host or the device for the arithmetic, unless GOMPI_OFFLOAD says
// which.
func Reduce[T any](op reduce.Op, dst Buffer[T], srcs ...Buffer[T]) error {
	r, err := newReduction(op, dst, srcs)
	if err == nil {
		_, err = offload.Reduce(r.policy, r.kernel, dst.view(), r.srcs)
	}
	return describe("reduce", err)
}

// ReduceAsync queues a [Reduce]. The function of a [reduce.Func] runs on another goroutine, and
// must not wait for the stream or its device. If it panics, that is the stream's failure.
func ReduceAsync[T any](s *Stream, op reduce.Op, dst Buffer[T], srcs ...Buffer[T]) error {
	if s == nil {
		return describe("reduce", errNilStream)
	}
	r, err := newReduction(op, dst, srcs)
	if err == nil {
		err = s.engine().Reduce(r.policy, r.kernel, dst.view(), r.srcs)
	}
	return describe("reduce", err)
}

type reduction struct {
	policy *offload.Policy
	kernel *fold.Kernel
	srcs   []offload.View
}

func newReduction[T any](op reduce.Op, dst Buffer[T], srcs []Buffer[T]) (r reduction, err error) {
	if r.kernel, err = fold.Resolve[T](*opaque.Unwrap(&op)); err != nil {
		return r, err
	}
	if len(srcs) == 0 {
		return r, errors.New("there is no source")
	}
	if err := dst.view().Writable(); err != nil {
		return r, describe("dst", err)
	}
	r.srcs = make([]offload.View, len(srcs))
	for i, src := range srcs {
		r.srcs[i] = src.view()
		if err := src.view().Readable(); err != nil {
			return r, fmt.Errorf("source %d: %w", i, err)
		}
		if src.Len() != dst.Len() {
			return r, fmt.Errorf("dst has %d elements and source %d has %d", dst.Len(), i, src.Len())
		}
		if some, all := offload.Overlap(dst.view(), src.view()); some && !all {
			return r, fmt.Errorf("dst and source %d overlap in part", i)
		}
	}
	r.policy, err = offload.ProcessPolicy()
	return r, err
}
