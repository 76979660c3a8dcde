package cuda

import (
	"errors"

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

func (s *stream) BeginCapture() error {
	c := begin(s.device.context)
	c.do(cuStreamBeginCapture, s.handle, captureRelaxed)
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
		s.device.temporaries.endGraph(g.capture)
		return nil, err
	}
	return g, nil
}

func (s *stream) Capture() (uint64, error) {
	c := s.call()
	id := s.capture(c)
	return id, c.end()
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
	g.device.temporaries.endGraph(g.capture)
	return run(g.device.context, cuGraphExecDestroy, g.exec)
}
