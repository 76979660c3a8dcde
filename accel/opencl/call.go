package opencl

import (
	"bytes"
	"runtime"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/sys/dl"
)

// A call is a sequence of OpenCL functions. After the first failure the rest are skipped, and end reports it.
//
// Invariant: C sees Go memory only while it is alive and cannot move. That holds for the fields of a call and of a
// stream, which are on the heap, and for what pin was given. No other Go memory may be passed. Outputs narrower than a word land
// in the low half of a zeroed one, since both architectures are little-endian.
type call struct {
	err    error
	args   [10]uintptr
	in     [4]uintptr
	out    uintptr
	status status
	pinner runtime.Pinner
}

var calls = sync.Pool{New: func() any { return new(call) }}

func begin() *call { return calls.Get().(*call) }

// end finishes a call, which must not be used again, and returns its first failure.
func (c *call) end() error {
	err := c.err
	c.err = nil
	c.pinner.Unpin()
	calls.Put(c)
	return err
}

// invoke runs a function whatever has failed before, and leaves its result to the caller.
func (c *call) invoke(f *function, args ...uintptr) uintptr {
	return dl.Call(f.addr, c.args[:copy(c.args[:len(args)], args)])
}

// do runs a function that returns a status, unless an earlier one failed, and reports whether all is well.
func (c *call) do(f *function, args ...uintptr) bool {
	if c.err == nil {
		c.check(f.name, status(c.invoke(f, args...)))
	}
	return c.err == nil
}

// release runs a function that releases a handle, even if an earlier one failed. It does nothing for the handle 0.
func (c *call) release(f *function, handle uintptr) {
	if handle != 0 {
		c.check(f.name, status(c.invoke(f, handle)))
	}
}

// create runs a function that returns a handle, and whose last argument, which it adds, receives a status. It returns 0 after a failure.
func (c *call) create(f *function, args ...uintptr) uintptr {
	if c.err != nil {
		return 0
	}
	var all [len(c.args)]uintptr
	n := copy(all[:], args)
	all[n] = ref(&c.status)
	handle := c.invoke(f, all[:n+1]...)
	c.check(f.name, c.status)
	return handle
}

// number returns the answer, of up to a word, to a query. args are those of the function that precede the size of its result.
func (c *call) number(f *function, args ...uintptr) uintptr {
	var all [len(c.args)]uintptr
	n := copy(all[:], args)
	c.out, all[n], all[n+1] = 0, unsafe.Sizeof(c.out), ref(&c.out)
	c.do(f, all[:n+3]...)
	return c.out
}

// bytes is number for an answer of any length.
func (c *call) bytes(f *function, args ...uintptr) []byte {
	c.out = 0
	if !c.do(f, append(args, 0, 0, ref(&c.out))...) || c.out == 0 {
		return nil
	}
	answer := make([]byte, c.out)
	c.do(f, append(args, uintptr(len(answer)), pin(c, &answer[0]), 0)...)
	return answer
}

// text is number for a string.
func (c *call) text(f *function, args ...uintptr) string {
	return string(bytes.Trim(c.bytes(f, args...), "\x00 \n"))
}

func (c *call) check(what string, s status) {
	if s != success {
		c.fail(&callError{what, s})
	}
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// ref is the address of a field of a call or of a stream.
func ref[T any](field *T) uintptr { return uintptr(unsafe.Pointer(field)) }

// pin returns the address of any other memory, which stays valid until the call ends.
func pin[T any](c *call, p *T) uintptr {
	c.pinner.Pin(p)
	return uintptr(unsafe.Pointer(p))
}

// cString is pin for a copy of s that ends with a zero.
func (c *call) cString(s string) uintptr { return pin(c, &append([]byte(s), 0)[0]) }
