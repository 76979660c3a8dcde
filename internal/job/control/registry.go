package control

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
)

// Comm is a communicator as the control plane sees it. Its methods are called from any goroutine.
type Comm interface {
	// Activity describes the latest collective.
	Activity() Activity
	// Cause returns the fault that this rank knows to have broken the communicator, or nil.
	Cause() *fault.Fault
	// RecordFault breaks the communicator on this rank, because another has reported a fault.
	RecordFault(f *fault.Fault)
	// Fail breaks the communicator on all its ranks, and returns the first cause.
	Fail(err error) error
}

// Activity describes the latest collective that has begun on a communicator.
type Activity struct {
	Seq     uint64    // 0 before the first
	Kind    coll.Kind // not sent to other ranks
	Running bool
}

func (a Activity) String() string { return fmt.Sprintf("%v #%d", a.Kind, a.Seq) }

// in reports whether the collective with this sequence number is running.
func (a Activity) in(seq uint64) bool { return a.Running && a.Seq == seq }

func (a Activity) encode() uint64 {
	if a.Running {
		return a.Seq<<1 | 1
	}
	return a.Seq << 1
}

func decodeActivity(number uint64) Activity {
	return Activity{Seq: number >> 1, Running: number&1 != 0}
}

// registry holds the open communicators of a rank.
type registry struct {
	mu          sync.Mutex
	open        map[uint64]*Watchdog // by context
	creating    int                  // calls that may register another
	lastContext uint64
}

// BeginCreating says that this rank may register new communicators until it calls done. It returns
// a context that no other call in the job returns.
func (p *Plane) BeginCreating() (context uint64, done func()) {
	r := &p.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	r.creating++
	r.lastContext++
	return uint64(p.rank)<<40 | r.lastContext, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.creating--
	}
}

// Register has the plane answer for a communicator until its watchdog is closed. The world is
// registered before Serve is first called, and any other between BeginCreating and its done.
func (p *Plane) Register(g *group.Group, comm Comm) *Watchdog {
	w := &Watchdog{plane: p, group: g, comm: comm}
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	p.registry.open[g.Context] = w
	return w
}

// watchdogOf returns the watchdog of a context. If there is none, closed says whether this rank has
// closed the communicator or will never have it. That can be known because a context is never used
// twice, and because other ranks learn of one only while this rank is creating it.
func (p *Plane) watchdogOf(context uint64) (w *Watchdog, closed bool) {
	p.registry.mu.Lock()
	w, creating := p.registry.open[context], p.registry.creating > 0
	p.registry.mu.Unlock()
	return w, w == nil && (!creating || p.cfg.Endpoint.ContextClosed(context))
}

// Close discards the communicator's messages. From then on the plane replies that it is closed.
func (w *Watchdog) Close() {
	p := w.plane
	if w.comm.Cause() != nil {
		p.broken.Store(true)
	}
	p.cfg.Endpoint.CloseContext(w.group.Context)
	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	delete(p.registry.open, w.group.Context)
}
