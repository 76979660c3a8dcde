package cuda

import (
	"cmp"
	"runtime"
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/sys/dl"
)

// A call is a sequence of driver functions on one thread, in one context. After the
// first failure the rest are skipped, and end reports it.
//
// Invariant: C sees Go memory only while it is alive and cannot move. That holds for the
// fields of a call, which is on the heap and is referred to until end, and for what pin
// was given. No other Go memory may be passed. Outputs narrower than a word land in the
// low half of a zeroed one, since both architectures are little-endian.
type call struct {
	context  uintptr // that has been pushed, or noContext
	deferred uintptr // the context that is pushed when a function needs it, or noContext
	err      error
	args     [14]uintptr
	in       [8]uint32
	out      [8]uintptr
	refs     [8]uintptr // an array of pointers to other fields
	fold     guardedArgs
	move     moveArgs
	boxes    boxArgs
	exact    accumulateArgs
	flags    [maxFlagOps]memoryOp
	relaxed  bool   // the thread is in the relaxed capture mode
	mode     uint32 // the capture mode that it had before
	pinner   runtime.Pinner
}

const noContext = 0

var calls = sync.Pool{New: func() any { return new(call) }}

// begin starts a call. Goroutines change threads and the current context belongs to the
// thread, so the goroutine stays where it is until end.
func begin(context uintptr) *call {
	c := calls.Get().(*call)
	c.context, c.err = noContext, nil
	clear(c.out[:])
	runtime.LockOSThread()
	if context != noContext {
		c.push(context)
	}
	return c
}

// beginOnHandle is begin for a call on a stream or an event, other than the legacy stream. Pushing and popping
// the context takes half a microsecond, and recent drivers find it from the handle. NVIDIA does not promise
// that, so a function that fails without the context is called again with it.
func beginOnHandle(context uintptr) *call {
	if !findsContexts {
		return begin(context)
	}
	c := begin(noContext)
	c.deferred = context
	return c
}

func (c *call) push(context uintptr) result {
	c.deferred = noContext
	r := c.invoke(cuCtxPushCurrent, context)
	if r == success {
		c.context = context
	}
	c.check(cuCtxPushCurrent, r)
	return r
}

// end finishes a call, which must not be used again, and returns its first failure.
func (c *call) end() error {
	c.deferred = noContext
	if c.relaxed {
		c.relaxed = false
		c.cleanup(cuThreadExchangeStreamCaptureMode, ref(&c.mode))
	}
	if c.context != noContext {
		c.cleanup(cuCtxPopCurrent, ref(&c.out[0]))
	}
	runtime.UnlockOSThread()
	c.pinner.Unpin()
	err := c.err
	calls.Put(c)
	return err
}

// try runs a function whatever has failed before, and leaves the result to the caller.
func (c *call) try(s *symbol, args ...uintptr) result {
	if c.deferred != noContext {
		if s.findsContext && (s.captureSafe || c.relax()) {
			if r := c.invoke(s, args...); r == success || r == notReady {
				return r
			}
		}
		if r := c.push(c.deferred); r != success {
			return r
		}
	}
	if !s.captureSafe && c.context != noContext {
		c.relax()
	}
	return c.invoke(s, args...)
}

// relax reports whether the thread is now in the relaxed capture mode. In the default mode, a thread that
// allocates or queries spoils the captures of all other threads.
func (c *call) relax() bool {
	if !c.relaxed {
		c.mode = captureRelaxed
		c.relaxed = c.invoke(cuThreadExchangeStreamCaptureMode, ref(&c.mode)) == success
	}
	return c.relaxed
}

func (c *call) invoke(s *symbol, args ...uintptr) result {
	if s.submits {
		l := submitLockOf(cmp.Or(c.deferred, c.context))
		defer l.unlock(l.lock(submitPatience))
	}
	return result(dl.Call(s.addr, c.args[:copy(c.args[:len(args)], args)]))
}

// do runs a function unless an earlier one failed, and reports whether all is well.
func (c *call) do(s *symbol, args ...uintptr) bool {
	if c.err == nil {
		c.check(s, c.try(s, args...))
	}
	return c.err == nil
}

// cleanup runs a function that releases something, even if an earlier one failed.
func (c *call) cleanup(s *symbol, args ...uintptr) { c.check(s, c.try(s, args...)) }

func (c *call) check(s *symbol, r result) {
	if r != success && c.err == nil {
		c.err = &callError{function: s.name, result: r, name: c.nameOf(r)}
	}
}

func (c *call) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// create runs a function whose first argument receives a handle, an address or a number,
// and returns that; 0 after a failure.
func (c *call) create(s *symbol, args ...uintptr) uintptr {
	var all [len(c.args)]uintptr
	c.out[0], all[0] = 0, ref(&c.out[0])
	if !c.do(s, all[:1+copy(all[1:], args)]...) {
		return 0
	}
	return c.out[0]
}

// ref is the address of a field of a call.
func ref[T any](field *T) uintptr { return uintptr(unsafe.Pointer(field)) }

// pin returns the address of any other memory, which stays valid until the call ends.
func pin[T any](c *call, p *T) uintptr {
	c.pinner.Pin(p)
	return uintptr(unsafe.Pointer(p))
}

// run calls one driver function in the given context.
func run(context uintptr, s *symbol, args ...uintptr) error {
	return begin(context).endWith(s, args...)
}

// endWith runs a last function, and ends the call.
func (c *call) endWith(s *symbol, args ...uintptr) error {
	c.do(s, args...)
	return c.end()
}

// endWithQuery is endWith for a function that reports whether a stream or an event is done.
func (c *call) endWithQuery(s *symbol, handle uintptr) (bool, error) {
	r := c.try(s, handle)
	if r != notReady {
		c.check(s, r)
	}
	err := c.end()
	return r == success && err == nil, err
}
