package cuda

import (
	"errors"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	captureRelaxed     = 2 // CU_STREAM_CAPTURE_MODE_RELAXED, in which a capture is not tied to a thread
	captureInvalidated = 2 // CU_STREAM_CAPTURE_STATUS_INVALIDATED
	streamLegacy       = 1 // the handle CU_STREAM_LEGACY, for which 0 stands too
)

// A graph implements driver.Graph.
type graph struct {
	device  *device
	exec    uintptr
	capture uint64
}

// captureState is what a stream knows of its captures. Every operation has to find out whether it is in one, and asking
// the driver takes a quarter of a microsecond. That is needless while nothing can have put the stream in a capture.
//
// Invariant: unless the stream is exposed, it is in no capture while chances equals ruledOut.
type captureState struct {
	exposed  atomic.Bool   // other libraries may have its handle
	chances  atomic.Uint64 // the calls that may have put it in a capture, each counted once it has returned
	ruledOut atomic.Uint64 // chances, as it was before the driver has said that there is none
	captured atomic.Bool   // when the driver was last asked
	begun    uint64        // the number of the latest capture from BeginCapture
}

func (s *stream) BeginCapture() error {
	c := begin(s.device.context)
	c.do(cuStreamBeginCapture, s.handle, captureRelaxed)
	s.chances.Add(1)
	s.begun = s.capture(c)
	return c.end()
}

func (s *stream) EndCapture() (driver.Graph, error) {
	c := begin(s.device.context)
	g := &graph{device: s.device, capture: s.begun}
	c.out[1] = 0
	c.cleanup(cuStreamEndCapture, s.handle, ref(&c.out[1]))
	if captured := c.out[1]; captured != 0 {
		g.exec = c.create(cuGraphInstantiate, captured, 0)
		c.cleanup(cuGraphDestroy, captured)
	}
	if err := c.end(); err != nil {
		g.releaseMemory()
		return nil, err
	}
	return g, nil
}

func (s *stream) Capture() (uint64, error) {
	chances := s.chances.Load()
	if chances == s.ruledOut.Load() && !s.exposed.Load() {
		return 0, nil
	}
	c := s.call()
	id := s.capture(c)
	err := c.end()
	if id == 0 && err == nil {
		s.ruledOut.Store(chances)
	}
	return id, err
}

func (s *stream) capture(c *call) uint64 {
	status, id := &c.out[2], &c.out[3]
	*status, *id = 0, 0
	captured := s.handle > streamLegacy && c.do(cuStreamGetCaptureInfo, s.handle, ref(status), ref(id), 0, 0, 0) && *status != 0
	if s.captured.Load() != captured {
		s.captured.Store(captured)
	}
	if !captured {
		return 0
	}
	if *status == captureInvalidated {
		c.fail(errors.New("cuda: an earlier call has spoilt the stream's capture"))
	}
	return uint64(*id) + 1 // the driver gives no number for a capture that has been spoilt
}

func (s *stream) Launch(g driver.Graph) error {
	ours, ok := g.(*graph)
	if !ok || ours.device != s.device {
		return errors.New("cuda: launching a graph of another device")
	}
	return run(s.device.context, cuGraphLaunch, ours.exec, s.handle)
}

func (g *graph) Close() error {
	g.releaseMemory()
	return run(g.device.context, cuGraphExecDestroy, g.exec)
}

// releaseMemory lets other work use the memory that the back end has given to the graph's kernels.
func (g *graph) releaseMemory() {
	g.device.temporaries.endGraph(g.capture)
	g.device.tables.endGraph(g.capture)
}
