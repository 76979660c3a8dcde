package communicator

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control"
)

// turnState holds the sequence number and the kind of the latest collective, and these bits.
type turnState uint64

const (
	running turnState = 1 << iota
	ended             // no collective will have a turn again
)

func runningState(seq uint64, kind coll.Kind) turnState {
	return turnState(seq<<16|uint64(kind)<<8) | running
}

func (s turnState) seq() uint64 { return uint64(s >> 16) }

// turns lets the collectives of a communicator run one at a time, in the order of their sequence
// numbers.
//
// Invariant: ended is set only while running is not, and is never cleared.
type turns struct {
	issued  atomic.Uint64 // the latest sequence number
	state   atomic.Uint64 // a turnState
	waiting atomic.Int32  // goroutines that wait on changed
	changed sync.Cond     // its lock is that of the failure state, which also signals it
}

// Activity describes the latest collective.
func (c *Comm) Activity() control.Activity {
	s := turnState(c.state.Load())
	return control.Activity{Seq: s.seq(), Kind: coll.Kind(s >> 8), Running: s&running != 0}
}

// lastEnded returns the sequence number of the latest collective that is over.
func (c *Comm) lastEnded() uint64 {
	a := c.Activity()
	if a.Running {
		return a.Seq - 1
	}
	return a.Seq
}

// nextSeq returns the sequence number of a new collective, which must then call beginTurn.
func (c *Comm) nextSeq(args *call.Call) uint64 {
	seq := c.issued.Add(1)
	c.recordIssued(args, seq)
	return seq
}

// beginTurn waits for the turn of a collective, which lasts until endTurn. It returns an error, and
// there is no turn, if the communicator is broken or closed meanwhile. The end of ctx breaks it.
func (c *Comm) beginTurn(ctx context.Context, seq uint64, kind coll.Kind) error {
	if c.tryBeginTurn(seq, kind) {
		return nil
	}
	return c.awaitTurn(ctx, seq, kind, true)
}

func (c *Comm) tryBeginTurn(seq uint64, kind coll.Kind) bool {
	s := turnState(c.state.Load())
	return s.seq() == seq-1 && s&(running|ended) == 0 && c.state.CompareAndSwap(uint64(s), uint64(runningState(seq, kind)))
}

// awaitPrevious returns when the collectives before one have ended, or never will.
func (c *Comm) awaitPrevious(seq uint64, kind coll.Kind) {
	if c.lastEnded() != seq-1 {
		_ = c.awaitTurn(context.Background(), seq, kind, false) // beginTurn returns the same
	}
}

// awaitTurn waits until a collective can have its turn, and begins that if asked to.
func (c *Comm) awaitTurn(ctx context.Context, seq uint64, kind coll.Kind, begins bool) error {
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, func() { _ = c.Fail(ctx.Err()) })()
	}
	var listed control.WaitState
	c.watchdog.Block(&listed, control.Wait{Watchdog: c.watchdog, Call: fmt.Sprintf("%v #%d on %s", kind, seq, c.group.Name)})
	defer listed.End()
	c.waiting.Add(1)
	defer c.waiting.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	for begins && !c.tryBeginTurn(seq, kind) || !begins && c.lastEnded() != seq-1 {
		if c.closing() {
			return fault.ErrClosed
		}
		if cause := c.Cause(); cause != nil {
			return cause
		}
		c.changed.Wait()
	}
	return nil
}

// endTurn ends the turn of the running collective.
func (c *Comm) endTurn() {
	c.watchdog.EndCollective()
	c.state.Add(^uint64(0)) // subtracts the running bit
	if c.waiting.Load() != 0 {
		c.mu.Lock()
		c.changed.Broadcast()
		c.mu.Unlock()
	}
}

// endTurns fails the collectives that have not finished, waits for the running one, and gives no
// other a turn.
func (c *Comm) endTurns() {
	for {
		s := turnState(c.state.Load())
		if s&running != 0 || s.seq() != c.issued.Load() {
			_ = c.Fail(fault.ErrClosed) // those collectives return the error
		}
		if s&running == 0 && c.state.CompareAndSwap(uint64(s), uint64(s|ended)) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
