package cuda

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	streamNonBlocking = 0x1 // not ordered with the legacy default stream
	streamPerThread   = 0x2 // the handle CU_STREAM_PER_THREAD
	waitAtLeast       = 0x0 // CU_STREAM_WAIT_VALUE_GEQ, which compares cyclically
	writeAfterFence   = 0x0 // CU_STREAM_WRITE_VALUE_DEFAULT
)

// A stream implements driver.Stream.
type stream struct {
	device  *device
	handle  uintptr
	adopted bool

	captureState

	kernelQueue
	guarded kernelQueue

	moving        sync.Mutex  // held while a move is launched; guards the rest
	slot          *noticeSlot // nil until a move has needed one
	expectsNotice bool        // of the latest move
}

func (d *device) newStream(handle uintptr, adopted bool) *stream {
	s := &stream{device: d, handle: handle, adopted: adopted}
	s.stream = s
	s.exposed.Store(adopted)
	return s
}

func (d *device) NewStream() (driver.Stream, error) {
	c := begin(d.context)
	handle := c.create(cuStreamCreate, streamNonBlocking)
	if err := c.end(); err != nil {
		return nil, err
	}
	return d.newStream(handle, false), nil
}

func (d *device) AdoptStream(handle uintptr) (driver.Stream, error) {
	if handle == streamPerThread {
		return nil, fmt.Errorf("cuda: adopting the per-thread stream, when goroutines change threads: %w", driver.ErrUnsupported)
	}
	c := begin(d.context)
	if c.do(cuStreamGetCtx, handle, ref(&c.out[0])) && c.out[0] != d.context {
		c.fail(fmt.Errorf("it is not of the primary context of device %d", d.info.Index))
	}
	if err := c.end(); err != nil {
		return nil, fmt.Errorf("cuda: adopting stream %#x: %w", handle, err)
	}
	return d.newStream(handle, true), nil
}

// call begins a call on the stream. In a capture it has the context at once, since a failure would spoil that.
func (s *stream) call() *call {
	if s.handle <= streamLegacy || s.captured.Load() {
		return begin(s.device.context)
	}
	return beginOnHandle(s.device.context)
}

func (s *stream) Handle() uintptr {
	s.exposed.Store(true)
	return s.handle
}

func (s *stream) Record(e driver.Event) error {
	ev, ok := e.(*event)
	if !ok || ev.context != s.device.context {
		return errors.New("cuda: recording an event of another device")
	}
	return s.call().endWith(cuEventRecord, ev.handle, s.handle)
}

func (s *stream) Wait(e driver.Event) error {
	ev, ok := e.(*event)
	if !ok {
		return errors.New("cuda: waiting for an event of another back end")
	}
	defer s.chances.Add(1) // the event may have been recorded in a capture
	return run(s.device.context, cuStreamWaitEvent, s.handle, ev.handle, 0)
}

func (s *stream) Signal(word driver.Addr, value uint32) error {
	return s.call().endWith(cuStreamWriteValue32, s.handle, uintptr(word), uintptr(value), writeAfterFence)
}

func (s *stream) Await(word driver.Addr, value uint32) error {
	return s.call().endWith(cuStreamWaitValue32, s.handle, uintptr(word), uintptr(value), waitAtLeast)
}

// memoryOp is CUstreamBatchMemOpParams for a wait or a write, with the default flags.
type memoryOp struct {
	operation uint64
	address   driver.Addr
	value     uint64
	_         [3]uint64
}

// maxFlagOps is the size of a batch, which the driver limits to 255.
const maxFlagOps = 32

// memoryOperations has the CUstreamBatchMemOpType of each kind.
var memoryOperations = [...]uint64{driver.AwaitFlag: 4, driver.StoreFlag: 5, driver.StoreLowHalf: 2}

func (s *stream) Flags(ops []driver.FlagOp) error {
	if err := s.device.info.Require(driver.Flags); err != nil {
		return err
	}
	c := s.call()
	for batch := range slices.Chunk(ops, maxFlagOps) {
		for i, op := range batch {
			c.flags[i] = memoryOp{operation: memoryOperations[op.Kind], address: op.Flag, value: op.Value}
		}
		c.do(cuStreamBatchMemOp, s.handle, uintptr(len(batch)), ref(&c.flags), 0)
	}
	return c.end()
}

func (s *stream) Done() (bool, error) { return s.call().endWithQuery(cuStreamQuery, s.handle) }

func (s *stream) Close() error {
	s.releaseSlot()
	c := begin(s.device.context)
	if !s.adopted {
		c.cleanup(cuStreamDestroy, s.handle)
	}
	return c.end()
}
