package offload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// ErrNotCapturable is wrapped by the error of a call that a graph could not replay. The capture goes on without it.
var ErrNotCapturable = errors.New("cannot be captured in a graph")

var errInCapture = errors.New("the stream is being captured")

func notCapturable(what string) error { return fmt.Errorf("%s %w", what, ErrNotCapturable) }

// isCaptured reports whether the stream is being captured, by whomever. Asking the driver for its progress would
// then spoil the capture.
func (s *Stream) isCaptured() bool {
	if !s.guard.Acquire() {
		return false
	}
	defer s.guard.Release()
	id, _ := s.drv.Capture() // the stream's next call reports a failure
	return id != 0
}

// Graph is captured work. It is safe for concurrent use.
type Graph struct {
	_      [0]func() // not comparable, so that any field may be added
	device *Device
	closed atomic.Bool
	// streams are those that it was captured on, which fail with it. They do not change after the capture.
	streams []*Stream

	mu          sync.Mutex
	drv         driver.Graph // nil during the capture, and once it is closed
	allocations []*allocation
	parts       []graphPart
	latest      use // launch
}

// A graphPart is a bound collective in a graph.
type graphPart interface {
	// lockOrder sorts the parts of all graphs alike.
	lockOrder() uint64
	// checkLaunch returns an error if it cannot run any more.
	checkLaunch() error
	// beforeLaunch and afterLaunch are called around each launch, with s.mu held.
	beforeLaunch(s *Stream, g *Graph) error
	afterLaunch(s *Stream) error
	// endGraph is called when the graph has closed, and none of its launches is pending.
	endGraph()
}

// Capture returns the graph of what queue queues on s, and on the streams that it joins to s with events.
func (s *Stream) Capture(queue func() error) (g *Graph, err error) {
	d := s.device
	g = &Graph{device: d, streams: []*Stream{s}}
	id, err := s.beginCapture(g)
	if err != nil {
		return nil, err
	}
	returned := false
	defer func() {
		if err = cmp.Or(err, s.endCapture(g, id)); err != nil || !returned {
			_ = g.close() // the first failure says more
			g = nil
		}
	}()
	err = queue()
	returned = true
	return g, err
}

func (s *Stream) beginCapture(g *Graph) (id uint64, err error) {
	if err := s.begin(); err != nil {
		return 0, err
	}
	defer s.end()
	d := s.device
	if s.capture != 0 {
		return 0, errInCapture
	}
	if err := d.Require(driver.Capture); err != nil {
		return 0, err
	}
	if err := d.loadBeforeHold(); err != nil {
		return 0, err
	}
	if err := s.drv.BeginCapture(); err != nil {
		return 0, err
	}
	id, _ = s.drv.Capture() // EndCapture reports a failure
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capturing[id], d.graphs[g] = g, struct{}{}
	return id, nil
}

func (s *Stream) endCapture(g *Graph, id uint64) error {
	d := s.device
	d.mu.Lock()
	delete(d.capturing, id)
	d.mu.Unlock()
	if !s.guard.Acquire() {
		return ErrClosed
	}
	defer s.guard.Release()
	s.mu.Lock()
	drv, err := s.drv.EndCapture()
	s.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.drv = drv
	return err
}

// withGraph calls f with the graph of a capture, which it has locked. It reports false if the capture is another
// library's.
func (d *Device) withGraph(capture uint64, f func(*Graph)) bool {
	d.mu.Lock()
	g := d.capturing[capture]
	d.mu.Unlock()
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		f(g)
	}
	return g != nil
}

func (d *Device) noteCaptured(capture uint64, a *allocation) {
	d.withGraph(capture, func(g *Graph) {
		if !slices.Contains(g.allocations, a) {
			g.allocations = append(g.allocations, a)
		}
	})
}

// noteJoined notes that s has joined a capture.
func (s *Stream) noteJoined(capture uint64) {
	s.device.withGraph(capture, func(g *Graph) {
		if !slices.Contains(g.streams, s) {
			g.streams = append(g.streams, s)
		}
	})
}

func (g *Graph) addPart(part graphPart) {
	g.parts = append(g.parts, part)
	slices.SortStableFunc(g.parts, func(a, b graphPart) int { return cmp.Compare(a.lockOrder(), b.lockOrder()) })
}

// Launch queues the graph's work on a stream, behind its earlier launches.
func (g *Graph) Launch(s *Stream) error {
	if s.device != g.device {
		return fmt.Errorf("a graph of %v cannot be launched on a stream of %v", g.device, s.device)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed.Load() {
		return ErrClosed
	}
	if s.isCaptured() {
		return notCapturable("the launch of another graph")
	}
	if u := g.latest; u.stream != nil && u.stream != s && !u.complete() && !s.isOrderedAfter(u) {
		if err := s.orderAfter(u.stream); err != nil {
			return err
		}
	}
	if err := s.begin(); err != nil {
		return err
	}
	defer s.end()
	for _, a := range g.allocations {
		if err := a.usedBy(s); err != nil {
			return err
		}
	}
	for _, p := range g.parts {
		if err := p.checkLaunch(); err != nil {
			return err
		}
	}
	g.latest = use{s, s.queued.Load()}
	return g.queue(s)
}

// queue queues a launch that has been checked. Its collectives have taken their places, so a failure is the stream's.
func (g *Graph) queue(s *Stream) (err error) {
	for _, p := range g.parts {
		s.lastHold = g.latest.seq
		err = cmp.Or(err, p.beforeLaunch(s, g))
	}
	if err == nil {
		err = s.drv.Launch(g.drv)
	}
	for _, p := range g.parts {
		err = cmp.Or(err, p.afterLaunch(s))
	}
	if err != nil {
		s.failFrom(g.latest.seq, err)
	}
	return err
}

// Close releases the graph once its launches are over. It does not wait for them, since only their whole stream could
// be waited for, and that may be held.
func (g *Graph) Close() error {
	if g.closed.Swap(true) {
		return ErrClosed
	}
	if u := g.latestLaunch(); u.stream == nil || u.complete() {
		return g.close()
	}
	g.device.releaseLater(func() { _ = g.close() }) // Close has returned, so there is no caller to report a failure to
	return nil
}

func (g *Graph) latestLaunch() use {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.latest
}

func (g *Graph) close() error {
	g.closed.Store(true)
	if u := g.latestLaunch(); u.stream != nil && !u.complete() {
		u.stream.waitIdle()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	defer removeFrom(g.device, g.device.graphs, g)
	for _, p := range g.parts {
		p.endGraph()
	}
	drv := g.drv
	g.drv, g.parts, g.allocations = nil, nil, nil
	if drv == nil {
		return nil
	}
	return drv.Close()
}

// closeReplayed closes the graphs and the bound collectives of a device that is closing.
func (d *Device) closeReplayed() (errs []error) {
	for _, g := range snapshot(d, d.graphs) {
		errs = append(errs, g.close())
	}
	d.replays.closeAll()
	for _, a := range snapshot(d, d.live) {
		a.closePlans()
	}
	if bindings := d.bindings.Load(); bindings != nil {
		for _, b := range *bindings {
			b.owner.Close()
		}
		_ = poll(context.Background(), condition(func() bool { return len(*d.bindings.Load()) == 0 })) // cannot fail
	}
	return errs
}

// captureSites has the stream on which each capture has recorded a collective.
type captureSites map[uint64]*Stream

// add notes that s records the collective, and reports whether it is the first time in this capture.
func (c *captureSites) add(s *Stream) (first bool, err error) {
	switch (*c)[s.capture] {
	case s:
		return false, nil
	case nil:
		if *c == nil {
			*c = captureSites{}
		}
		(*c)[s.capture] = s
		return true, nil
	}
	return false, notCapturable("one plan on two streams, where its runs could overlap,")
}
