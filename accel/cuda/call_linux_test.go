//go:build amd64 || arm64

package cuda

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// fakeFunction stands in for a function of the driver until the test ends. It must not run beside a real call.
func fakeFunction(t *testing.T, s *symbol, f func() result) {
	addr := s.addr
	t.Cleanup(func() { s.addr = addr })
	s.addr = purego.NewCallback(f)
}

func TestACallOnAStreamPushesItsContextOnlyIfItHasTo(t *testing.T) {
	var pushes, pops, exchanges int
	var refuses *symbol // without a context
	fake := func(s *symbol, calls *int, otherwise result) {
		fakeFunction(t, s, func() result {
			if s == cuStreamQuery && exchanges != 1 {
				t.Error("the query is not made in the relaxed capture mode")
			}
			if refuses == s && pushes == pops {
				return invalidContext
			}
			*calls++
			return otherwise
		})
	}
	fake(cuCtxPushCurrent, &pushes, success)
	fake(cuCtxPopCurrent, &pops, success)
	fake(cuThreadExchangeStreamCaptureMode, &exchanges, success)
	fake(cuStreamQuery, new(int), notReady)
	defer func(before bool) { findsContexts = before }(findsContexts)
	const ordinary = 0x200
	for _, c := range []struct {
		name          string
		handle        uintptr
		old, captured bool
		refuses       *symbol
		pushes        int
	}{
		{name: "an ordinary stream", handle: ordinary},
		{name: "the legacy stream", handle: streamLegacy, pushes: 1},
		{name: "a captured stream", handle: ordinary, captured: true, pushes: 1},
		{name: "an old driver", handle: ordinary, old: true, pushes: 1},
		{name: "a driver that refuses the query", handle: ordinary, refuses: cuStreamQuery, pushes: 1},
		{name: "one that refuses the capture mode", handle: ordinary, refuses: cuThreadExchangeStreamCaptureMode, pushes: 1},
	} {
		pushes, pops, exchanges, refuses, findsContexts = 0, 0, 0, c.refuses, !c.old
		s := (&device{context: 0x100}).newStream(c.handle, true)
		s.captured.Store(c.captured)
		if done, err := s.Done(); done || err != nil {
			t.Errorf("%s: the query gives %v, %v", c.name, done, err)
		}
		if pushes != c.pushes || pops != c.pushes || exchanges != 2 {
			t.Errorf("%s: %d pushes, %d pops and %d exchanges, want %d, %[5]d and 2", c.name, pushes, pops, exchanges, c.pushes)
		}
	}
}

func TestTheDriverIsAskedOnlyAboutAStreamThatCanBeInACapture(t *testing.T) {
	asked := 0
	for _, s := range []*symbol{cuCtxPushCurrent, cuCtxPopCurrent, cuStreamWaitEvent} {
		fakeFunction(t, s, func() result { return success })
	}
	fakeFunction(t, cuStreamGetCaptureInfo, func() result {
		asked++
		return success
	})
	expect := func(what string, s *stream, want int) {
		t.Helper()
		asked = 0
		for range 3 {
			if id, err := s.Capture(); id != 0 || err != nil {
				t.Fatalf("%s is in the capture %d, with the error %v", what, id, err)
			}
		}
		if asked != want {
			t.Errorf("the driver is asked %d times about %s, want %d", asked, what, want)
		}
	}
	d := &device{context: 0x100}
	s := d.newStream(0x200, false)
	expect("a new stream", s, 0)
	if err := s.Wait(&event{}); err != nil {
		t.Fatal(err)
	}
	expect("one that has waited for an event", s, 1)
	expect("an adopted one", d.newStream(s.Handle(), true), 3)
	expect("one whose handle has been given out", s, 3)
}

var (
	cuCtxCreate  = need("cuCtxCreate_v2")
	cuCtxDestroy = need("cuCtxDestroy_v2")
)

// useHandles calls each function that finds its context, and checks what they have done.
func (r fixture) useHandles(x, flags driver.Allocation, e driver.Event) {
	const size = 64
	_, err := r.stream.Capture()
	r.must(errors.Join(err,
		r.stream.Fill(x.Addr, 1, 1, size), r.stream.Fill(x.Addr, 0x0202, 2, size/4), r.stream.Fill(x.Addr, 0x03030303, 4, size/16),
		r.stream.Fold(kernel(r.tb, fold.Uint8, fold.Sum), fold.Pass{Ranks: 2}, []driver.Addr{flags.Addr + size}, []driver.Addr{x.Addr, x.Addr}, size),
		r.stream.Signal(flags.Addr, 1), r.stream.Await(flags.Addr, 1),
		r.stream.Flags([]driver.FlagOp{{Kind: driver.StoreFlag, Flag: flags.Addr, Value: 7}}), r.stream.Record(e)))
	r.wait()
	done, err := e.Done()
	r.must(err)
	got := unsafe.Slice((*byte)(flags.Host), 2*size)
	want := slices.Concat([]byte{7}, make([]byte, size-1), bytes.Repeat([]byte{6}, size/4), bytes.Repeat([]byte{4}, size/4), bytes.Repeat([]byte{2}, size/2))
	if !done || !bytes.Equal(got, want) {
		r.tb.Errorf("the event is done: %v; the memory is %v, want %v", done, got, want)
	}
	clear(got)
}

func TestCallsOnAStreamWorkInAnyCurrentContext(t *testing.T) {
	r := newFixture(t)
	x, flags := r.alloc(driver.DeviceMemory, 64), r.alloc(driver.PinnedMemory, 128)
	clear(unsafe.Slice((*byte)(flags.Host), 128))
	e, err := r.device.NewEvent()
	r.must(errors.Join(err, r.device.LoadBuiltIn()))
	defer func() { r.must(e.Close()) }()
	r.stream.Handle() // so that Capture asks the driver

	t.Run("None", func(t *testing.T) {
		if findsContexts {
			fakeFunction(t, cuCtxPushCurrent, func() result {
				t.Error("a call has pushed its context")
				return invalidContext
			})
		}
		r.in(t).useHandles(x, flags, e)
	})
	t.Run("Another", func(t *testing.T) {
		c := begin(noContext)
		other := c.create(cuCtxCreate, 0, r.device.(*device).handle) // which makes it current
		defer func() { r.in(t).must(c.endWith(cuCtxDestroy, other)) }()
		r.in(t).useHandles(x, flags, e)
	})
}
