package acceltest

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

const (
	// shortWait is long enough for work that ought to be held back to show that it is not.
	shortWait = 20 * time.Millisecond
	// timeout turns a deadlock into a failure.
	timeout = 30 * time.Second
)

var policies = []string{settings.Auto, settings.Host, settings.Device}

// A fixture is one test's device and stream, with methods that fail the test on an error.
type fixture struct {
	*testing.T
	*suite
	device *accel.Device
	stream *accel.Stream
}

func (r *fixture) run(name string, test func(*fixture)) {
	r.Run(name, func(t *testing.T) { test(&fixture{t, r.suite, r.device, r.stream}) })
}

func (r *fixture) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

func (r *fixture) expectIs(what string, err, want error) {
	if !errors.Is(err, want) {
		r.Helper()
		r.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// expectError wants an error that holds all the parts.
func (r *fixture) expectError(what string, err error, parts ...string) {
	r.Helper()
	if err == nil {
		r.Errorf("%s: no error", what)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			r.Errorf("%s: %q does not say %q", what, err, part)
		}
	}
}

// atEnd calls undo when the test ends. The test may have done so itself.
func (r *fixture) atEnd(undo func() error) {
	r.Cleanup(func() {
		if err := undo(); err != nil && !errors.Is(err, accel.ErrFreed) && !errors.Is(err, accel.ErrClosed) {
			r.Errorf("cleaning up: %v", err)
		}
	})
}

func (r *fixture) openDevice(index int) *accel.Device {
	r.Helper()
	d, err := r.open(index)
	r.must(err)
	return d
}

func (r *fixture) newStream(d *accel.Device) *accel.Stream {
	r.Helper()
	s, err := d.NewStream()
	r.must(err)
	r.atEnd(s.Close)
	return s
}

func (r *fixture) newEvent(d *accel.Device) *accel.Event {
	r.Helper()
	e, err := d.NewEvent()
	r.must(err)
	r.atEnd(e.Close)
	return e
}

// record returns a new event for the work queued on s so far.
func (r *fixture) record(s *accel.Stream) *accel.Event {
	r.Helper()
	e := r.newEvent(s.Device())
	r.must(s.Record(e))
	return e
}

func (r *fixture) expectReached(what string, e *accel.Event, want bool) {
	r.Helper()
	if got, err := e.Test(); got != want || err != nil {
		r.Errorf("%s: Test gives %v, %v, want %v", what, got, err, want)
	}
}

func (r *fixture) sync() {
	r.Helper()
	r.must(r.stream.Sync(r.Context()))
}

// setPolicy stands for GOMPI_OFFLOAD until the test ends.
func (r *fixture) setPolicy(mode string) {
	offload.SetProcessPolicy(offload.NewPolicy(mode, slog.New(slog.DiscardHandler)))
	r.Cleanup(func() { offload.SetProcessPolicy(nil) })
}

// call has s run f as a user's operator.
func (r *fixture) call(s *accel.Stream, f func()) {
	r.Helper()
	x := accel.Host(make([]byte, 1))
	r.must(accel.ReduceAsync(s, reduce.Func("call", func(_, _, _ []byte) { f() }), x, x, x))
}

// block keeps later work on s from starting until the result is called. Freeing memory may
// wait for every stream, so tests free nothing meanwhile, except in a stream's order.
func (r *fixture) block(s *accel.Stream) (release func()) {
	r.Helper()
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	r.Cleanup(release)
	r.call(s, func() {
		select {
		case <-released:
		case <-time.After(timeout):
			r.Error("something waited for a stream that was blocked")
		}
	})
	return release
}

// expectWaits checks that call returns only after release has been called.
func (r *fixture) expectWaits(what string, release func(), call func() error) {
	r.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		release()
		r.Errorf("%s returned %v before the work that it has to wait for", what, err)
	case <-time.After(shortWait):
		release()
		r.must(<-result)
	}
}
