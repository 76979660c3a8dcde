package emu

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Arg gives a kernel of [Launch] access to a buffer.
type Arg struct {
	view  offload.View
	align int
	set   func(bytes []byte)
}

// Slice is the argument that sets *elems to the elements of b while the kernel runs, and to nil
// afterwards. b is device, pinned or managed memory.
func Slice[T any](elems *[]T, b accel.Buffer[T]) Arg {
	if elems == nil {
		return Arg{}
	}
	var element T
	return Arg{*opaque.Unwrap(&b), int(unsafe.Alignof(element)), func(bytes []byte) {
		*elems = nil
		if len(bytes) > 0 {
			*elems = unsafe.Slice((*T)(pointer(bytes)), b.Len())
		}
	}}
}

// Launch queues a Go function as a kernel on a stream of an emulated device, or captures it. It
// stands in for a kernel that the program launches on a GPU. The function runs on the stream's
// goroutine, and must neither wait nor call a device. If it panics, the device fails.
//
// As on a GPU, the first launch of a function waits until no stream of the device is held, and
// meanwhile keeps all other calls on the device from returning.
func Launch(s *accel.Stream, kernel func(), args ...Arg) error {
	if err := launchFunc(opaque.Unwrap(s), kernel, args); err != nil {
		return fmt.Errorf("emu: launch: %w", err)
	}
	return nil
}

func launchFunc(s *offload.Stream, kernel func(), args []Arg) error {
	if s == nil || s.Device() == nil || kernel == nil {
		return errors.New("the stream or the function is nil")
	}
	views, operands, setters := make([]offload.View, len(args)), []operand{}, []func([]byte){}
	for i, a := range args {
		if a.set == nil {
			return fmt.Errorf("argument %d has no slice to set", i)
		}
		if err := s.Device().CheckKernelOperand(a.view); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		views[i] = a.view
		if a.view.Size() > 0 {
			operands, setters = append(operands, locate(a.view.Addr(), a.view.Size(), a.align)), append(setters, a.set)
		}
	}
	o, err := s.Begin(views...)
	if err != nil {
		return err
	}
	defer o.End()
	ours, ok := o.Driver().(*stream)
	if !ok {
		return fmt.Errorf("the stream is of %v", s.Device())
	}
	ours.device.load(kernelKey{function: reflect.ValueOf(kernel).Pointer()})
	return ours.push(ours.access("kernel", func(bytes [][]byte) (err error) {
		for i, set := range setters {
			set(bytes[i])
			defer set(nil)
		}
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("it panicked: %v", r)
			}
		}()
		kernel()
		return nil
	}, operands...))
}
