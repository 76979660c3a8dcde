package emu

import (
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// The names of the ways in which a capture fails.
var (
	errNotCapturable = errors.New("EMU_ERROR_STREAM_CAPTURE_UNSUPPORTED")
	errSpoilt        = errors.New("EMU_ERROR_STREAM_CAPTURE_INVALIDATED")
	errUnjoined      = errors.New("EMU_ERROR_STREAM_CAPTURE_UNJOINED")
)

// A capture records the tasks of its streams in one list, in the order of the calls. The device's scheduling
// lock guards it.
type capture struct {
	id     uint64
	origin *queue
	tasks  []task
	after  map[*queue]progress // what each of its streams is ordered after
	spoilt bool
}

// progress is how many tasks each stream had recorded at some point.
type progress map[*queue]int

var lastCapture atomic.Uint64

func (c *capture) add(q *queue, t task) error {
	switch {
	case c.spoilt:
		return errSpoilt
	case t.mark != nil: // its caller would wait for it
		c.spoilt = true
		return errNotCapturable
	}
	c.tasks = append(c.tasks, t)
	c.after[q][q]++
	return nil
}

// A capturedMark is an event that was recorded in a capture.
type capturedMark struct {
	capture *capture
	after   progress
}

// captured returns the point that q has reached in its capture, or nil if it is in none.
func (q *queue) captured() *capturedMark {
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	if q.capture == nil {
		return nil
	}
	return &capturedMark{q.capture, maps.Clone(q.capture.after[q])}
}

// join orders q after a point of a capture, which it then is in.
func (q *queue) join(m *capturedMark) error {
	c := m.capture
	if c.origin.device != q.device {
		return errNotCapturable
	}
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	switch {
	case c.origin.capture != c || q.capture != nil && q.capture != c:
		return fmt.Errorf("the event is of another capture: %w", errInvalid)
	case q.capture == nil:
		q.capture, c.after[q] = c, progress{}
	}
	for other, tasks := range m.after {
		c.after[q][other] = max(c.after[q][other], tasks)
	}
	return nil
}

// spoil fails the capture that q is in, and returns an error if there is one.
func (q *queue) spoil() error {
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	if q.capture == nil {
		return nil
	}
	q.capture.spoilt = true
	return errNotCapturable
}

func (s *stream) BeginCapture() error {
	q := s.queue
	q.device.enter()
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	if q.capture != nil {
		return s.device.wrap("begin capture", fmt.Errorf("the stream is being captured: %w", errInvalid))
	}
	q.capture = &capture{id: lastCapture.Add(1), origin: q, after: map[*queue]progress{q: {}}}
	return nil
}

func (s *stream) EndCapture() (driver.Graph, error) {
	q := s.queue
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	c := q.capture
	if c == nil || c.origin != q {
		return nil, s.device.wrap("end capture", fmt.Errorf("the stream has begun none: %w", errInvalid))
	}
	var err error
	for member, after := range c.after {
		member.capture = nil
		if after[member] > c.after[q][member] {
			err = errUnjoined
		}
	}
	if c.spoilt {
		err = errSpoilt
	}
	if err != nil {
		return nil, s.device.wrap("end capture", err)
	}
	s.device.objects.Add(1)
	return &graph{device: s.device, tasks: c.tasks}, nil
}

func (s *stream) Capture() (uint64, error) {
	q := s.queue
	q.device.enter()
	q.device.scheduler.mu.Lock()
	defer q.device.scheduler.mu.Unlock()
	if q.capture == nil {
		return 0, nil
	}
	return q.capture.id, nil
}

type graph struct {
	device *device
	tasks  []task
	closed atomic.Bool
}

func (s *stream) Launch(g driver.Graph) error {
	ours, ok := g.(*graph)
	if !ok || ours.device != s.device || ours.closed.Load() {
		return s.device.wrap("launch", fmt.Errorf("the graph is closed, or of another device: %w", errInvalid))
	}
	err := s.device.wrap("launch", s.queue.spoil())
	for i := 0; i < len(ours.tasks) && err == nil; i++ {
		err = s.push(ours.tasks[i])
	}
	return err
}

func (g *graph) Close() error {
	if g.closed.Swap(true) {
		return g.device.wrap("close graph", errClosed)
	}
	g.device.objects.Add(-1)
	return nil
}
