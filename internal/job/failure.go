package job

import (
	"bytes"
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// tellWait bounds how long a failing call waits until the others have heard why.
	tellWait = 50 * time.Millisecond
	// causeWait is how long the loss of a link is taken for the consequence of a failure
	// whose cause is still on its way.
	causeWait = 50 * time.Millisecond
)

// Err returns what broke the group, or nil. Its caller has entered or visits the group.
func (g *Group) Err() error {
	if g.cause.Load() == nil && (g.Board == nil || !g.Board.Broken()) {
		return nil
	}
	return g.Fail(nil)
}

// Check returns an error if a call must stop.
func (g *Group) Check(ctx context.Context) error {
	if err := g.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// Fail breaks the group on all its ranks, for good, and returns the first cause: err, or
// one that came before it.
func (g *Group) Fail(err error) error {
	f, ok := errors.AsType[*fault.Fault](err)
	switch {
	case ok || err == nil:
	case errors.Is(err, fault.ErrClosed):
		f = Left(g.Rank)
	default:
		f = fault.GaveUp(g.Rank, err)
	}
	cause, first := g.record(f)
	if cause == nil {
		return fault.ErrClosed
	}
	if first && g.Board == nil {
		limit := time.NewTimer(tellWait)
		defer limit.Stop()
		select {
		case <-g.Job.tellAll(g.Members, notice{noticeHead{Kind: broke, Context: g.Context}, f.Encode()}):
		case <-limit.C:
		}
	}
	if !errors.Is(cause, fault.ErrPeerLost) || cause.Rank < 0 || cause.Rank >= g.Size() {
		return cause
	}
	if cause.Rank == g.Rank && g.Closing() {
		return fault.ErrClosed
	}
	if cause.Rank != g.Rank && !g.blamed.Swap(true) {
		g.Job.hub.Blame(g.Members[cause.Rank])
	}
	return cause
}

// record makes f the cause unless there is one, here or on the board. It returns the cause,
// which is nil if the group closed without any, and whether it has only now become known.
func (g *Group) record(f *fault.Fault) (cause *fault.Fault, first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if cause := g.cause.Load(); cause != nil || g.closed {
		return cause, false
	}
	if b := g.Board; b != nil {
		if !b.Broken() {
			b.Break(f.Encode())
		}
		if f == nil || !bytes.Equal(b.Cause(), f.Encode()) {
			f = fault.Decode(b.Cause())
		}
	}
	g.cause.Store(f)
	g.Job.failed.Store(true)
	g.changed.Broadcast()
	return f, true
}

// Left is the fault of a member that has closed or died.
func Left(member int) *fault.Fault { return fault.Lost(member, "has exited or closed") }

// LinkFailed returns the cause of a message to or from a member having failed with err.
func (g *Group) LinkFailed(ctx context.Context, member int, err error) error {
	if errors.Is(err, fault.ErrClosed) || g.Closing() {
		return fault.ErrClosed
	}
	// On a board, a cause is there before any of its effects.
	for end := backoff.Now() + causeWait; g.Board == nil && g.Err() == nil && ctx.Err() == nil && backoff.Now() < end; {
		time.Sleep(time.Millisecond)
	}
	if err := g.Err(); err != nil {
		return err
	}
	for _, gone := range [...]error{match.ErrLeft, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.ECONNREFUSED, syscall.EPIPE} {
		if errors.Is(err, gone) {
			return Left(member)
		}
	}
	return g.unreachable(member, err.Error())
}

func (g *Group) unreachable(member int, why string) *fault.Fault {
	return fault.Lost(member, "on "+g.Job.cards[g.Members[member]].Name+" cannot be reached ("+why+")")
}
