package opencl

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// These tests call OpenCL as another library in the process would.

// holdQueue makes a queue wait, and returns the function that ends that with a status.
func holdQueue(t *testing.T, d *device, queue uintptr) (end func(status)) {
	t.Helper()
	c := begin()
	theirs := c.create(clCreateUserEvent, d.context)
	c.in[0] = theirs
	c.do(clEnqueueBarrier, queue, 1, ref(&c.in), 0)
	must(t, c.end())
	return func(s status) {
		c := begin()
		c.do(clSetUserEventStatus, theirs, uintptr(s))
		c.release(clReleaseEvent, theirs)
		must(t, c.end())
	}
}

func TestSyncWaitsForWorkThatOthersHaveQueued(t *testing.T) {
	d := needDevices(t)[0]
	s, err := openEngine(t, d).NewStream()
	must(t, err)
	must(t, s.Sync(t.Context()))
	end := holdQueue(t, d, s.Handle())
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.Sync(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("behind their work, Sync gives %v", err)
	}
	end(success)
	must(t, s.Sync(t.Context()))
}

func TestFreeWaitsForWorkThatOthersHaveQueued(t *testing.T) {
	d := needDevices(t)[0]
	engine := openEngine(t, d)
	s, err := engine.NewStream()
	must(t, err)
	x, err := accel.Alloc[byte](engine, 1<<20)
	must(t, err)
	end, freed := holdQueue(t, d, s.Handle()), make(chan error, 1)
	go func() { freed <- x.Free() }()
	select {
	case err := <-freed:
		end(success)
		t.Fatalf("Free has returned %v ahead of their work", err)
	case <-time.After(20 * time.Millisecond):
	}
	end(success)
	must(t, <-freed)
}

func TestAFailedCommandFailsTheWaitsForLaterOnes(t *testing.T) {
	r := newFixture(t, altered(t, func(*hardware) {}))
	word := r.allocWith(driver.PinnedMemory, make([]byte, 4))
	s, err := r.device.NewStream()
	must(t, err)
	e, err := r.device.NewEvent()
	must(t, err)

	// A failed user event stands in for the command. Runtimes differ in what they do with work that is queued behind a real one.
	c, failing := begin(), s.(*stream)
	failing.latest = c.create(clCreateUserEvent, r.device.context)
	failure := outOfResources
	c.do(clSetUserEventStatus, failing.latest, uintptr(failure))
	for range 2 * checkEvery {
		failing.queueMarker(c)
	}
	must(t, errors.Join(c.end(), s.Signal(word, 1), s.Record(e)))

	finished := s.Download(nil, 0)
	_, ofStream := s.Done()
	_, ofEvent := e.Done()
	for what, err := range map[string]error{"Download": finished, "the stream": ofStream, "the event": ofEvent} {
		if !isStatus(err, failure) {
			t.Errorf("%s gives %v", what, err)
		}
	}
	r.device.Poll(word)
	if got := r.download(word, 1); got[0] != 0 {
		t.Error("the signal has been stored, so the host would go on with wrong data")
	}
	must(t, errors.Join(e.Close(), s.Close()))
}

func TestOnlyQueuesThatAreInOrderAndOfTheContextAreAdopted(t *testing.T) {
	d := newFixture(t, needDevices(t)[0]).device
	other, c := newFixture(t, altered(t, func(*hardware) {})), begin()
	unordered := d.newQueue(c, outOfOrder)
	for says, queue := range map[string]uintptr{"no default queue": 0, "out of order": unordered, "not of the context": other.stream.Handle()} {
		if _, err := d.AdoptStream(queue); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
	c.release(clReleaseQueue, unordered)
	must(t, c.end())
}

func needUSM(t *testing.T) *device {
	t.Helper()
	d := needDevices(t)[0]
	if !d.hasSharedUSM {
		t.Skip("the device has no unified shared memory")
	}
	return d
}

func TestAnotherLibrarysUSMIsWrapped(t *testing.T) {
	d := needUSM(t)
	engine, elsewhere, c := openEngine(t, d), newFixture(t, altered(t, func(*hardware) {})), begin()
	for kind, want := range map[driver.Kind]accel.Kind{
		driver.DeviceMemory: accel.DeviceMemory, driver.PinnedMemory: accel.PinnedMemory, driver.ManagedMemory: accel.ManagedMemory,
	} {
		addr, _ := d.model.alloc(c, kind, 1000)
		b, err := accel.Wrap[byte](engine, addr+997, 3)
		must(t, err)
		got := make([]byte, 3)
		must(t, errors.Join(accel.Fill(b, 7), accel.Copy(accel.Host(got), b), b.Free()))
		if _, err := accel.Wrap[byte](engine, addr+997, 1<<20); b.Kind() != want || !slices.Equal(got, []byte{7, 7, 7}) || err == nil {
			t.Errorf("%v memory is wrapped as %v memory and holds %v, and a range past its end gives %v", want, b.Kind(), got, err)
		}
		d.model.free(c, block{Allocation: driver.Allocation{Addr: driver.Addr(addr)}})
	}
	must(t, c.end())
	_, err := accel.Wrap[byte](engine, uintptr(elsewhere.allocWith(driver.DeviceMemory, []byte{1})), 1)
	if !errors.Is(err, errForeignPointer) {
		t.Errorf("memory of another context gives %v", err)
	}
}
