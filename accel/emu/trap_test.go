package emu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// heldBack checks that some calls, made one after another, all return only after release.
func heldBack(t *testing.T, release func(), calls ...func() error) {
	t.Helper()
	results := make(chan error, len(calls))
	for _, call := range calls {
		go func() { results <- call() }()
		select {
		case err := <-results:
			release()
			t.Fatalf("a call has returned %v while a stream was held", err)
		case <-time.After(20 * time.Millisecond):
		}
	}
	release()
	for range calls {
		must(t, <-results)
	}
}

func TestCallsThatWaitForHeldStreamsKeepOthersOut(t *testing.T) {
	r := newFixture(t, 0)
	x, other := []driver.Addr{r.alloc(8).Addr}, r.newStream()
	spare := r.alloc(8)
	for _, call := range []func() error{
		func() error { return r.device.Release(spare) },
		func() error { return other.Fold(r.kernel(fold.Int8, fold.Max), fold.Pass{}, x, x, 1) },
		r.device.LoadBuiltIn,
	} {
		heldBack(t, r.block(r.stream), call, func() error {
			// The first call may be slow to begin.
			for d := r.device.(*device); d.holds.Load() > 0 && d.calls.TryRLock(); time.Sleep(time.Millisecond) {
				d.calls.RUnlock()
			}
			return other.Fill(x[0], 0, 1, 8)
		})
	}
	defer r.block(r.stream)()
	r.must(other.Fold(r.kernel(fold.Int8, fold.Min), fold.Pass{}, x, x, 1))
}

func TestAHeldStreamHoldsItsHardwareQueue(t *testing.T) {
	t.Setenv(queuesVariable, "2")
	r := newFixture(t, 0)
	x, second, third := r.alloc(1), r.newStream(), r.newStream()
	download := func() error { return third.Download(make([]byte, 1), x.Addr) }
	first := r.block(r.stream)
	r.must(download())
	release := r.block(second)
	heldBack(t, func() {
		first()
		release()
	}, download)

	t.Setenv(queuesVariable, "33")
	if _, err := open(0); err == nil || !strings.Contains(err.Error(), "from 1 to 32") {
		t.Errorf("33 queues give %v", err)
	}
}

func TestLaunch(t *testing.T) {
	d, err := Open(0)
	must(t, err)
	defer d.Close()
	s, streamErr := d.NewStream()
	x, err := accel.Alloc[int16](d, 3)
	must(t, errors.Join(streamErr, err, accel.FillAsync(s, x, 1)))
	var elems, none []int16
	triple := func() error {
		return Launch(s, func() { elems[1] *= int16(3 + len(none)) }, Slice(&elems, x), Slice(&none, x.Slice(0, 0)))
	}
	held := make(chan error)
	must(t, opaque.Unwrap(s).CallFunc(func(error) error { return <-held }))
	heldBack(t, func() { close(held) }, triple)
	g, err := s.Capture(triple)
	got := make([]int16, 3)
	must(t, errors.Join(err, g.Launch(s), g.Launch(s), accel.CopyAsync(s, accel.Host(got), x), s.Sync(t.Context())))
	if !slices.Equal(got, []int16{1, 27, 1}) || elems != nil {
		t.Errorf("got %v, and the kernel's slice is %v", got, elems)
	}
	for says, err := range map[string]error{
		"Go memory":       Launch(s, func() {}, Slice(&elems, accel.Host(got))),
		"no slice to set": Launch(s, func() {}, Arg{}),
		"is nil":          Launch(nil, func() {}),
		"panicked: no":    errors.Join(Launch(s, func() { panic("no") }), s.Sync(t.Context())),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
}

func TestAWaitForAHeldStreamGivesUpATimeSlicedGPU(t *testing.T) {
	for _, timeSliced := range []bool{false, true} {
		t.Run(fmt.Sprint("time slicing ", timeSliced), func(t *testing.T) {
			spy := newSpy(t)
			spy.timeSliced = timeSliced
			d, _ := spy.open(t, 0)
			first, firstErr := d.NewStream()
			second, secondErr := d.NewStream()
			e, err := d.NewEvent()
			must(t, errors.Join(firstErr, secondErr, err))
			wordsFor := func(isHeld bool) {
				before := spy.awaits.Load()
				must(t, errors.Join(first.Record(e), second.WaitEvent(e)))
				if got := spy.awaits.Load() - before; (got == 1) != (isHeld && timeSliced) {
					t.Errorf("%d waits for a word, when being held is %v and time slicing %v", got, isHeld, timeSliced)
				}
			}
			wordsFor(false)
			held := make(chan error)
			must(t, opaque.Unwrap(first).CallFunc(func(error) error { return <-held }))
			wordsFor(true)
			heldBack(t, func() { close(held) }, func() error { return second.Sync(t.Context()) })
			must(t, first.Sync(t.Context()))
			wordsFor(false)
		})
	}
}
