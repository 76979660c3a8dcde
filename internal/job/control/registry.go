package control

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
)

// Comm is a communicator as the control plane sees it. Its methods are called from any goroutine.
type Comm interface {
	// Activity describes the latest collective.
	Activity() Activity
	// InBackground reports whether the collective that runs is a started one, for which no call waits.
	InBackground() bool
	// Cause returns the fault that this rank knows to have broken the communicator, or nil.
	Cause() *fault.Fault
	// Failure returns what has broken the communicator, or ErrClosed, or nil. If it is broken, its requests
	// have then been failed.
	Failure() error
	// RecordFault breaks the communicator on this rank, because another has reported a fault.
	RecordFault(f *fault.Fault)
	// Fail breaks the communicator on all its ranks, and returns the first cause.
	Fail(err error) error
}

// Activity describes the latest collective that has begun on a communicator.
type Activity struct {
	Seq     uint64 // 0 before the first
	Kind    coll.Kind
	Running bool
}

func (a Activity) String() string { return fmt.Sprintf("%v #%d", a.Kind, a.Seq) }

// registry holds the communicators that a rank has or may still make.
type registry struct {
	mu          sync.Mutex
	open        map[uint64]*Watchdog    // by context
	expected    map[uint64]*fault.Fault // contexts that may be registered later, and what has broken each
	boards      map[uint64]reservation  // by context
	world       *Watchdog               // it stays after it has been closed
	lastContext uint64
}

// NewContext returns a context that no other call in the job returns.
func (p *Plane) NewContext() uint64 {
	r := &p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastContext++
	return uint64(p.rank)<<40 | r.lastContext
}

// Expect says that this rank may register a context until it calls done. It must do so before any other
// rank can have the communicator.
func (p *Plane) Expect(context uint64) (done func()) {
	p.expect(context)
	return func() { p.abandon(context) }
}

func (p *Plane) expect(context uint64) {
	r := &p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expected == nil {
		r.expected = map[uint64]*fault.Fault{}
	}
	r.expected[context] = nil
}

// abandon treats an expected context as closed, unless it has been registered.
func (p *Plane) abandon(context uint64) {
	r := &p.registry
	r.mu.Lock()
	_, expected := r.expected[context]
	delete(r.expected, context)
	r.mu.Unlock()
	if expected {
		p.cfg.Endpoint.Context(context).Close()
		p.reclaimUnused(context)
	}
}

// Register has the plane answer for a communicator until its watchdog is closed. The world is
// registered before Serve is first called. Any other is expected, or is the result of Shrink.
func (p *Plane) Register(g *group.Group, comm Comm) *Watchdog {
	w := &Watchdog{plane: p, group: g, comm: comm, messages: p.cfg.Endpoint.Context(g.Context)}
	p.registry.mu.Lock()
	p.registry.open[g.Context] = w
	if g.Context == group.WorldContext {
		p.registry.world = w
	}
	cause := p.registry.expected[g.Context]
	delete(p.registry.expected, g.Context)
	p.registry.mu.Unlock()
	if cause != nil {
		comm.RecordFault(cause)
	}
	return w
}

// world returns the watchdog of the world, or nil if start-up has failed before there was one.
func (p *Plane) world() *Watchdog {
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	return p.registry.world
}

// recordEarlyFault breaks a communicator that was only expected when another rank reported a fault.
func (p *Plane) recordEarlyFault(context uint64, f *fault.Fault) {
	r := &p.registry
	r.mu.Lock()
	w := r.open[context]
	if cause, expected := r.expected[context]; expected && cause == nil {
		r.expected[context] = f
	}
	r.mu.Unlock()
	if w != nil {
		w.comm.RecordFault(f)
	}
}

// watchdogOf returns the watchdog of a context. If there is none, closed says whether this rank has
// closed the communicator or will never have it. That can be known because a context is never used
// twice, and because no rank has a communicator before all its members expect it.
func (p *Plane) watchdogOf(context uint64) (w *Watchdog, closed bool) {
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	w = p.registry.open[context]
	_, expected := p.registry.expected[context]
	return w, w == nil && !expected
}

// appendOpen appends the watchdogs of all open communicators.
func (p *Plane) appendOpen(all []*Watchdog) []*Watchdog {
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	return slices.AppendSeq(all, maps.Values(p.registry.open))
}

// Close discards the communicator's messages. From then on the plane replies that it is closed, and so is
// any communicator that a cancelled Shrink of it would have returned.
func (w *Watchdog) Close() {
	p, context, cause := w.plane, w.group.Context, w.comm.Cause()
	if cause != nil {
		w.passOnCause(cause)
	}
	if a := w.announced.Load(); a != nil {
		a.await(replyWait) // a member that has not heard the cause would blame this rank for having closed
	}
	w.messages.Close()
	p.closeShrink(context)
	p.registry.mu.Lock()
	delete(p.registry.open, context)
	p.registry.mu.Unlock()
	p.reclaimClosed(context, cause != nil)
}
