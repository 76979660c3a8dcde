package accel

import (
	"context"
	"time"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Stream is a queue of work on one device. The work runs in the order in which it was
// queued, and in no order with other streams unless events give one. If queued work
// fails, the next wait returns that error and the stream is of no further use.
type Stream struct{ streamBox }

type streamBox = opaque.Box[offload.Stream]

func (s *Stream) engine() *offload.Stream { return opaque.Unwrap(s) }

// NewStream returns a new stream.
func (d *Device) NewStream() (*Stream, error) {
	s, err := d.engine().NewStream()
	return opaque.Wrap[Stream](s), describe("new stream", err)
}

// DefaultStream returns the stream that comes with the device and closes with it. With
// CUDA it is not the null stream, which is AdoptStream(0). Unlike other streams, it can be used
// again once Sync has returned the failure of a collective or of other work on the host.
// Ranks that are goroutines share it, and so need other streams for their collectives.
func (d *Device) DefaultStream() (*Stream, error) {
	s, err := d.engine().DefaultStream()
	return opaque.Wrap[Stream](s), describe("default stream", err)
}

// AdoptStream returns a Stream that queues its work on a stream that the caller made:
// with CUDA, a CUstream or cudaStream_t of the device's primary context. With OpenCL it is an
// in-order queue of the context that the device's own streams have. That stream stays
// the caller's, and must outlive the result.
func (d *Device) AdoptStream(handle uintptr) (*Stream, error) {
	s, err := d.engine().AdoptStream(handle)
	return opaque.Wrap[Stream](s), describe("adopt stream", err)
}

// Device returns the stream's device.
func (s *Stream) Device() *Device { return opaque.Wrap[Device](s.engine().Device()) }

// Handle returns the back end's own name for the stream: with CUDA a CUstream, and with OpenCL a cl_command_queue. Kernels
// that the caller launches on it are ordered with all its other work.
func (s *Stream) Handle() uintptr { return s.engine().Handle() }

// Sync waits for the work queued so far. If ctx ends first, the work goes on.
func (s *Stream) Sync(ctx context.Context) error { return describe("sync", s.engine().Sync(ctx)) }

// Status returns one word of pinned memory, which is 0 until the stream fails. Work that is queued
// behind a failed collective still runs, and finds the word set. It stays valid until the device
// closes, and is not to be written or freed.
//
// A failure in a graph sets the words of all the streams that it was captured on.
//
// A GPU reads host memory slowly, so a kernel of many blocks should read a copy in device memory. Under
// OpenCL without USM, where no kernel can read pinned memory, all must.
func (s *Stream) Status() (Buffer[uint32], error) {
	v, err := s.engine().Status()
	return bufferOf[uint32](v), describe("status", err)
}

// Record makes e stand for the work queued on s so far. They must belong to the same device.
func (s *Stream) Record(e *Event) error {
	if e == nil {
		return describe("record", errNilEvent)
	}
	return describe("record", s.engine().Record(e.engine()))
}

// WaitEvent makes the work that is queued on s from now on wait until the latest Record of e is
// reached. The caller does not wait. e may belong to another device of the back end, except with OpenCL. If the work before e fails,
// so does s.
func (s *Stream) WaitEvent(e *Event) error {
	if e == nil {
		return describe("wait for event", errNilEvent)
	}
	return describe("wait for event", s.engine().WaitEvent(e.engine()))
}

// Close waits for the stream's work, and releases it.
func (s *Stream) Close() error { return describe("close stream", s.engine().Close()) }

// Event marks a point in a stream. It can be recorded any number of times. An event that has
// never been recorded counts as reached.
type Event struct{ eventBox }

type eventBox = opaque.Box[offload.Event]

func (e *Event) engine() *offload.Event { return opaque.Unwrap(e) }

// NewEvent returns a new event.
func (d *Device) NewEvent() (*Event, error) {
	e, err := d.engine().NewEvent()
	return opaque.Wrap[Event](e), describe("new event", err)
}

// NewTimedEvent returns an event for [Event.Since]. Recording it takes the device a little longer.
func (d *Device) NewTimedEvent() (*Event, error) {
	e, err := d.engine().NewTimedEvent()
	return opaque.Wrap[Event](e), describe("new event", err)
}

// Since returns the time that passed on the device from start to e. Both are timed events of one
// device, and have been reached.
func (e *Event) Since(start *Event) (time.Duration, error) {
	if e == nil || start == nil {
		return 0, describe("time events", errNilEvent)
	}
	elapsed, err := e.engine().Since(start.engine())
	return elapsed, describe("time events", err)
}

// Test reports, without waiting, whether the event has been reached.
func (e *Event) Test() (bool, error) {
	done, err := e.engine().Done()
	return done, describe("test event", err)
}

// Wait waits until the event is reached.
func (e *Event) Wait(ctx context.Context) error {
	return describe("wait for event", e.engine().Wait(ctx))
}

// Close releases the event.
func (e *Event) Close() error { return describe("close event", e.engine().Close()) }
