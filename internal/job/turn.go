package job

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
)

// activity is the number and kind of a group's latest collective, and these bits.
type activity uint64

const (
	running activity = 1 << iota
	shut
)

func (a activity) seq() uint64     { return uint64(a >> 16) }
func (a activity) kind() coll.Kind { return coll.Kind(a >> 8) }
func (a activity) String() string  { return fmt.Sprintf("%v #%d", a.kind(), a.seq()) }

// turns lets a group's collectives run one at a time, in the order of their numbers, and
// keeps Close from pulling anything from under a call.
//
// Invariant: activity is shut only while not running, and then for good. A visit that began
// before closing was set ends before the group's memory goes.
type turns struct {
	issued   atomic.Uint64
	activity atomic.Uint64
	queued   atomic.Int32 // goroutines that wait on changed
	changed  sync.Cond
	visitors atomic.Int32
	closing  atomic.Bool
}

// Number returns the number of the next collective, which must then Enter.
func (g *Group) Number() uint64 { return g.issued.Add(1) }

// Enter waits for the turn of a collective, which ends with Leave. If the group is broken or
// closed meanwhile, or ctx ends and so breaks it, there is no turn.
func (g *Group) Enter(ctx context.Context, seq uint64, kind coll.Kind) error {
	if g.tryEnter(seq, kind) {
		return nil
	}
	return g.queue(ctx, seq, kind)
}

func (g *Group) tryEnter(seq uint64, kind coll.Kind) bool {
	a := activity(g.activity.Load())
	if a.seq() != seq-1 || a&(running|shut) != 0 || !g.activity.CompareAndSwap(uint64(a), seq<<16|uint64(kind)<<8|uint64(running)) {
		return false
	}
	g.Seq = seq
	return true
}

func (g *Group) queue(ctx context.Context, seq uint64, kind coll.Kind) error {
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, func() { _ = g.Fail(ctx.Err()) })()
	}
	g.queued.Add(1)
	defer g.queued.Add(-1)
	g.mu.Lock()
	defer g.mu.Unlock()
	for !g.tryEnter(seq, kind) {
		if g.closing.Load() {
			return fault.ErrClosed
		}
		if cause := g.cause.Load(); cause != nil {
			return cause
		}
		g.changed.Wait()
	}
	return nil
}

// Leave ends the running collective's turn.
func (g *Group) Leave() {
	g.vigil.End()
	g.activity.Add(^uint64(0))
	if g.queued.Load() != 0 {
		g.mu.Lock()
		g.changed.Broadcast()
		g.mu.Unlock()
	}
}

// Visit begins a call that needs no turn. Unless it fails, the call ends with Depart.
func (g *Group) Visit() error {
	if g.visitors.Add(1); g.closing.Load() {
		g.Depart()
		return fault.ErrClosed
	}
	return nil
}

// Depart ends what Visit began.
func (g *Group) Depart() { g.visitors.Add(-1) }

// Closing reports whether Close has been called.
func (g *Group) Closing() bool { return g.closing.Load() }

// Close leaves the group. Collectives that have not finished fail, on all ranks. It is
// called once.
func (g *Group) Close() error {
	g.closing.Store(true)
	for {
		a := activity(g.activity.Load())
		if a&running != 0 || a.seq() != g.issued.Load() {
			_ = g.Fail(fault.ErrClosed) // they return it
		}
		if a&running == 0 && g.activity.CompareAndSwap(uint64(a), uint64(a|shut)) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	for g.visitors.Load() != 0 {
		time.Sleep(time.Millisecond)
	}
	g.endTransfers()

	j := g.Job
	j.Endpoint.Forget(g.Context)
	j.groups.mu.Lock()
	delete(j.groups.open, g.Context)
	j.groups.mu.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	g.changed.Broadcast()
	if g.Board == nil {
		return nil
	}
	return g.Board.Close()
}

// endTransfers gives the sends that nobody has waited for some time to finish, and then
// cancels what is left.
func (g *Group) endTransfers() {
	o := g.Job.Office
	pending := o.Pending(g.Context)
	var w p2p.Wait
	var v Vigil
	defer v.End()
	for _, d := range pending {
		for peer, sending := d.Receiver(); sending && !d.Over(); {
			if !w.Poll(o) {
				continue
			}
			if lasted := w.Lasted(); lasted > closeWait || g.Err() != nil || g.watch(&v, lasted, []int{g.Member(peer)}, nil) != nil {
				break
			}
			w.Rest(o, false)
		}
	}
	for _, d := range pending {
		o.Withdraw(d)
	}
}
