package accel

import (
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// ErrNotCapturable is wrapped by the error of a call that a graph could not replay, which says why.
// The call has then queued nothing, and the capture can go on.
var ErrNotCapturable = errNotCapturable()

func errNotCapturable() error { return offload.ErrNotCapturable }

// Graph is work that has been captured, and can be launched any number of times for the cost of
// one call. Each launch works on what the buffers then hold.
type Graph struct{ graphBox }

type graphBox = opaque.Box[offload.Graph]

// Capture calls queue, and returns a graph of the work that it queues on s, which does not run.
// Another stream joins the capture by waiting for an event that was recorded in it, and s must in
// turn wait for that stream. If queue fails, Capture returns its error and no graph.
//
// Bound plans, kernels, and reductions, fills and copies of device or pinned memory can be
// captured, also by another library that captures an adopted stream. Other calls fail with
// [ErrNotCapturable], and a wait for s is an error.
func (s *Stream) Capture(queue func() error) (*Graph, error) {
	if queue == nil {
		return nil, describe("capture", errors.New("the function is nil"))
	}
	g, err := s.engine().Capture(queue)
	return opaque.Wrap[Graph](g), describe("capture", err)
}

// Launch queues the graph's work on a stream of the device that it was captured on. Launches of one
// graph run one after another. It fails if a buffer of the graph has been freed, or a plan closed.
// If the work fails, so do s and the streams that it was captured on.
func (g *Graph) Launch(s *Stream) error {
	switch {
	case g == nil:
		return describe("launch", errors.New("the graph is nil"))
	case s == nil:
		return describe("launch", errNilStream)
	}
	return describe("launch", opaque.Unwrap(g).Launch(s.engine()))
}

// Close releases the graph. Launches that are queued go on. Later ones fail with [ErrClosed], as does
// closing it again. Closing nil does nothing.
func (g *Graph) Close() error {
	if g == nil {
		return nil
	}
	return describe("close graph", opaque.Unwrap(g).Close())
}
