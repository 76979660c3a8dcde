package emu

import (
	"errors"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
)

func roundTrip(t *testing.T, x accel.Buffer[int32], move func(dst, src accel.Buffer[int32]) error) {
	t.Helper()
	want, got := slices.Repeat([]int32{7}, x.Len()), make([]int32, x.Len())
	must(t, move(x, accel.Host(want)))
	must(t, move(accel.Host(got), x))
	if !slices.Equal(got, want) {
		t.Error("a round trip changed the data")
	}
}

func TestARefusedCopyDoesNotSpoilLaterOnes(t *testing.T) {
	s := newSpy(t)
	gpu, _ := s.open(t, 0)
	x, err := accel.Alloc[int32](gpu, 1<<18)
	must(t, err)
	s.failCopies.Store(true)
	if err := accel.Copy(x, accel.Host(make([]int32, x.Len()))); !errors.Is(err, errInjected) {
		t.Errorf("got %v, want the driver's error", err)
	}
	s.failCopies.Store(false)
	roundTrip(t, x, accel.Copy)
}

func TestNoMemoryForSlabsLeavesTheStreamUsable(t *testing.T) {
	s := newSpy(t)
	gpu, _ := s.open(t, 0)
	x, err := accel.Alloc[int32](gpu, 1<<18)
	must(t, err)
	stream, err := gpu.NewStream()
	must(t, err)
	s.noPinned.Store(true)
	elsewhere := accel.Host(make([]int32, x.Len()))
	for _, dst := range []accel.Buffer[int32]{x, accel.Host(make([]int32, x.Len()))} {
		if err := accel.CopyAsync(stream, dst, elsewhere); !errors.Is(err, accel.ErrOutOfMemory) {
			t.Errorf("a copy to %v memory: got %v, want ErrOutOfMemory", dst.Kind(), err)
		}
	}
	s.noPinned.Store(false)
	roundTrip(t, x, func(dst, src accel.Buffer[int32]) error {
		return errors.Join(accel.CopyAsync(stream, dst, src), stream.Sync(t.Context()))
	})
}

// A release may wait for every stream of a GPU.
func TestQueuingReleasesNothing(t *testing.T) {
	s := newSpy(t)
	gpu, _ := s.open(t, 0)
	stream, err := gpu.NewStream()
	must(t, err)
	x, err := accel.Alloc[byte](gpu, 8<<20)
	must(t, err)
	src := accel.Host(make([]byte, x.Len()))
	for n := 1 << 16; n <= x.Len(); n *= 2 {
		must(t, accel.CopyAsync(stream, x.Slice(0, n), src.Slice(0, n)))
		must(t, stream.Sync(t.Context()))
	}
	if releases := s.releases.Load(); releases != 0 {
		t.Errorf("%d releases", releases)
	}
}

// The host carries data between devices that cannot reach each other.
func TestAnotherDevicesFailureReachesTheStream(t *testing.T) {
	near, far := newSpy(t), newSpy(t)
	here, _ := near.open(t, 0)
	there, _ := far.open(t, 2)
	dst, err := accel.Alloc[byte](here, 100)
	must(t, err)
	src, err := accel.Alloc[byte](there, 100)
	must(t, err)
	stream, err := here.NewStream()
	must(t, err)
	far.failCopies.Store(true)
	_ = accel.CopyAsync(stream, dst, src) // it may return before or after the failure
	for call, err := range map[string]error{"Sync": stream.Sync(t.Context()), "Close": stream.Close()} {
		if !errors.Is(err, errInjected) {
			t.Errorf("%s: got %v, want the other driver's error", call, err)
		}
	}
}
