package offload

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	testSize = 4096
	// shortWait is long enough for a call that ought to be held back to show that it is not.
	shortWait = 4 * blockedWait
	// timeout turns a deadlock into a failure.
	timeout = 30 * time.Second
)

func allocOn(t *testing.T, d *Device, kind driver.Kind) View {
	t.Helper()
	v, err := d.Alloc(kind, testSize)
	check(t, err)
	return v
}

// pinnedWords returns the Words of a binding.
func pinnedWords(t *testing.T, d *Device, ranks int) View {
	t.Helper()
	words, err := d.Alloc(driver.PinnedMemory, BindingWordsSize(ranks))
	check(t, err)
	clear(words.Bytes())
	return words
}

func newStream(t *testing.T, d *Device) *Stream {
	t.Helper()
	s, err := d.NewStream()
	check(t, err)
	return s
}

func withStream(t *testing.T, d *Device, use func(s *SyncStream)) {
	s, err := d.AcquireStream()
	check(t, err)
	defer func() { check(t, s.Release()) }()
	use(s)
}

func expectIs(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

// keepBusy stands for a kernel that runs on a fake stream until finish is called or the test ends.
func keepBusy(t *testing.T, s *Stream) (finish func()) {
	var finished atomic.Bool
	s.drv.(*fakeStream).add(finished.Load)
	finish = func() { finished.Store(true) }
	t.Cleanup(finish)
	return finish
}

// holdByCollective has s wait for a collective until finish is called or the test ends.
func holdByCollective(t *testing.T, s *Stream, operands ...View) (finish func()) {
	t.Helper()
	c := make(chan struct{})
	finish = sync.OnceFunc(func() { close(c) })
	t.Cleanup(finish)
	o, err := s.Begin(operands...)
	check(t, err)
	defer o.End()
	check(t, o.Reserve(nil))
	check(t, o.Call(plainHostFunc(func(error) error {
		<-c
		return nil
	}), nil))
	return finish
}

func start(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// await returns the result of a call, and fails the test if there is none.
func await(t *testing.T, what string, result <-chan error) error {
	t.Helper()
	select {
	case err := <-result:
		return err
	case <-time.After(timeout):
		t.Fatalf("%s does not return", what)
		return nil
	}
}

// expectReturns checks that call succeeds without anything else having to happen.
func expectReturns(t *testing.T, what string, call func() error) {
	t.Helper()
	check(t, await(t, what, start(call)))
}

// expectWaits checks that call succeeds, but only after release has been called.
func expectWaits(t *testing.T, what string, release func(), call func() error) {
	t.Helper()
	result := start(call)
	select {
	case err := <-result:
		release()
		t.Fatalf("%s returned %v before what it has to wait for", what, err)
	case <-time.After(shortWait):
		release()
		check(t, await(t, what, result))
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never happens that %s", what)
		}
	}
}
