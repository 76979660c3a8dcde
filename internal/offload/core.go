package offload

import (
	"slices"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// streamCore holds the state and the code that Stream and SyncStream share: allocation, copies,
// folds and the staging pipelines. The stream that embeds it queues one operation at a time.
//
// It must have no exported methods, because they would become methods of accel.Stream.
type streamCore struct {
	device   *Device
	drv      driver.Stream
	counters *counters
	host     hostQueue // the stream that embeds this core

	failure atomic.Pointer[error]
	status  atomic.Pointer[atomic.Uint32] // set with failure; nil unless a Stream has been asked for it

	slabMemory View
	outgrown   []View // earlier, smaller staging buffers; freed when the stream closes
	located    []View
	list       driver.List
	walk       Walk
	addrs      []driver.Addr // reused for the operands of each kernel
}

// hostQueue orders the host's part of an operation with the device's work on the same stream:
//
//	m := mark(index)       // a point in the device's work
//	run(task{after: m})   // the task runs once m is reached, and after all earlier tasks
//	await()               // later device work waits for all tasks so far
//
// They are separate steps so that a pipeline can keep the host and the device busy at once.
// An operation that the device does alone never uses these methods. The last two order the pool with
// the stream.
type hostQueue interface {
	// captured reports whether the operation is being recorded in a graph, in which the host can take no part.
	captured() bool
	// reserve allocates the memory that the other methods need.
	reserve() error
	// mark returns the current end of the device's work. The result is valid until the next
	// mark with the same index, which is below depth.
	mark(index int) (mark, error)
	// firstMark returns the point at which the current operation starts. It may use index 0.
	firstMark() (mark, error)
	run(t task) error
	await() error

	// allocPooled returns memory from the pool for the work that is queued from now on.
	allocPooled(size int) (View, error)
	// freePooled returns such memory once the work queued so far is done. The caller has marked it as freed.
	freePooled(a *allocation)
}

// mark is a point in the device's work. The zero mark has always been reached.
type mark uint32

// task is the host's part of one piece of an operation.
type task struct {
	after mark
	run   func(*work, int) error
	work  *work
	piece int
}

func (s *streamCore) init(d *Device, drv driver.Stream, host hostQueue) {
	s.device, s.drv, s.counters, s.host = d, drv, &d.counters, host
}

// runOnHost runs all of w on the host as one task, in the stream's order.
func (s *streamCore) runOnHost(w *work, run func(*work, int) error) error {
	m, err := s.host.firstMark()
	if err != nil {
		return err
	}
	if err := s.host.run(task{m, run, w, 0}); err != nil {
		return s.failOn(err)
	}
	return s.failOn(s.host.await())
}

// freeStaging frees the stream's slabs and outgrown buffers, and any others that are given. The
// stream is closing, and its work is complete.
func (s *streamCore) freeStaging(others ...View) (errs []error) {
	for _, v := range slices.Concat(s.outgrown, others, []View{s.slabMemory}) {
		s.counters.staging.Add(-int64(v.size))
		errs = append(errs, Free(v))
	}
	return errs
}
