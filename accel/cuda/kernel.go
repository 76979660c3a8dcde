package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Kernel is a function of a [Module]. It is safe for concurrent use.
type Kernel struct {
	module      *Module
	name        string
	function    uintptr
	parameters  []int        // the size of each; nil if the driver cannot tell
	sharedLimit atomic.Int64 // the dynamic shared memory that it has been allowed
}

// Grid is the shape of a launch, as between <<< and >>>. The second and third dimensions count as 1
// where they are 0.
type Grid struct {
	Blocks, Threads [3]int
	SharedBytes     int // of dynamic shared memory in each block
}

// Cover returns a grid that has at least n threads, in blocks of 256.
func Cover(n int) Grid {
	return Grid{Blocks: [3]int{max((n+blockThreads-1)/blockThreads, 1)}, Threads: [3]int{blockThreads}}
}

// Arg is an argument of a kernel.
type Arg struct {
	buffer   offload.View
	isBuffer bool
	value    []byte
	err      error
}

// Ptr is the argument for a pointer to the first element of b, which is device, pinned or managed memory.
// It is null if b is empty. Free waits for a kernel that got b so.
func Ptr[T any](b accel.Buffer[T]) Arg { return Arg{buffer: *opaque.Unwrap(&b), isBuffer: true} }

// Val is the argument for a number, or for an array or a struct of numbers. Go's int has 8 bytes: C's
// int is an int32.
func Val[T any](value T) Arg {
	if _, err := fold.TypeOf[T](); err != nil {
		return Arg{err: err}
	}
	return Arg{value: unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value))}
}

func (k *Kernel) readParameters(c *call) {
	if cuFuncGetParamInfo.addr == 0 || c.err != nil {
		return
	}
	k.parameters = []int{}
	for {
		r := c.try(cuFuncGetParamInfo, k.function, uintptr(len(k.parameters)), ref(&c.out[0]), ref(&c.out[1]))
		if r != success {
			if r != invalidValue { // which is how the driver says that there are no more
				c.check(cuFuncGetParamInfo, r)
			}
			return
		}
		k.parameters = append(k.parameters, int(c.out[1]))
	}
}

// Launch queues the kernel on a stream of its module's device, or captures it. It checks that the
// device can reach each buffer. With a driver for CUDA 12.4 or later, it also checks the number of
// arguments and the size of each.
func (k *Kernel) Launch(s *accel.Stream, g Grid, args ...Arg) error {
	if k == nil {
		return errors.New("cuda: launching a kernel that is nil")
	}
	if err := k.module.use(func() error { return k.launch(opaque.Unwrap(s), g, args) }); err != nil {
		return fmt.Errorf("cuda: launching %s: %w", k.name, err)
	}
	return nil
}

func (k *Kernel) launch(s *offload.Stream, g Grid, args []Arg) error {
	d := k.module.engine
	if s == nil || s.Device() != d {
		return fmt.Errorf("the stream is not one of %v, where the kernel is loaded", d)
	}
	shape, err := g.dimensions()
	if err := cmp.Or(err, checkArgs(d, k.parameters, args)); err != nil {
		return err
	}
	buffers := make([]offload.View, len(args))
	words := make([]uintptr, 2*len(args)+1) // a pointer to each value, and then the buffers' addresses
	for i, a := range args {
		buffers[i] = a.buffer
	}
	o, err := s.Begin(buffers...)
	if err != nil {
		return err
	}
	defer o.End()
	on := o.Driver().(*stream)
	c := on.call()
	for i, a := range args {
		address := &words[len(args)+i]
		switch {
		case !a.isBuffer:
			words[i] = pin(c, &a.value[0])
		case a.buffer.Size() > 0:
			*address = uintptr(a.buffer.Addr())
			fallthrough
		default:
			words[i] = ref(address)
		}
	}
	k.allowShared(c, g.SharedBytes)
	c.do(cuLaunchKernel, k.function, shape[0], shape[1], shape[2], shape[3], shape[4], shape[5],
		uintptr(g.SharedBytes), on.handle, pin(c, &words[0]), 0)
	if isResult(c.err, invalidValue) {
		c.err = fmt.Errorf("%w: the GPU or the kernel may not take the grid %+v", c.err, g)
	}
	return c.end()
}

// allowShared lets the kernel have more dynamic shared memory than it gets without asking.
func (k *Kernel) allowShared(c *call, bytes int) {
	const unasked, attrMaxDynamicShared = 48 << 10, 8
	if int64(bytes) > max(unasked, k.sharedLimit.Load()) && c.do(cuFuncSetAttribute, k.function, attrMaxDynamicShared, uintptr(bytes)) {
		k.sharedLimit.Store(int64(bytes))
	}
}

// dimensions returns those of the blocks, and then those of the threads.
func (g Grid) dimensions() (shape [6]uintptr, err error) {
	for i, n := range append(g.Blocks[:], g.Threads[:]...) {
		if n < 0 || n == 0 && i%3 == 0 || n > math.MaxInt32 || g.SharedBytes < 0 || g.SharedBytes > math.MaxInt32 {
			return shape, fmt.Errorf("the grid %+v is empty, negative or too large", g)
		}
		shape[i] = uintptr(max(n, 1))
	}
	return shape, nil
}

// checkArgs returns an error unless a kernel on d can take the arguments. parameters may be nil.
func checkArgs(d *offload.Device, parameters []int, args []Arg) error {
	if parameters != nil && len(args) != len(parameters) {
		return fmt.Errorf("it has %d parameters, and got %d arguments", len(parameters), len(args))
	}
	for i, a := range args {
		size, err := len(a.value), a.err
		switch {
		case a.isBuffer:
			size, err = 8, d.CheckKernelOperand(a.buffer)
		case size == 0 && err == nil:
			err = errors.New("it is not from Ptr or Val")
		}
		if err == nil && parameters != nil && size != parameters[i] {
			err = fmt.Errorf("it has %d bytes, and the parameter has %d", size, parameters[i])
		}
		if err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return nil
}
