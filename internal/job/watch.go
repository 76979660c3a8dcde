package job

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/pace"
)

const (
	// A rank that has waited for firstProbe tells those it waits for what it has called,
	// and again every probeEvery. That shows up calls that differ so much that no message
	// of one meets the other.
	firstProbe = 50 * time.Millisecond
	probeEvery = 500 * time.Millisecond
	// causeWait is how long the loss of a link is taken for the consequence of a failure
	// whose cause is still on its way.
	causeWait = 50 * time.Millisecond
)

// waiting is what a probe said.
type waiting struct {
	seq       uint64
	signature call.Signature
}

func (g *Group) probed(rank int, seq uint64, signature call.Signature) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.probes == nil {
		g.probes = map[int]waiting{}
	}
	g.probes[rank] = waiting{seq, signature}
}

// Check returns an error if the running collective must stop.
func (g *Group) Check(ctx context.Context) error {
	if err := g.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

// Watch is Check for a collective that has made no progress for the time waited, and
// needs the missing members in order to make any.
func (g *Group) Watch(ctx context.Context, waited time.Duration, missing []int) error {
	if err := g.Check(ctx); err != nil || waited < firstProbe {
		return err
	}
	if now := pace.Now(); g.probedSeq != g.Seq || now >= g.nextProbe {
		g.probedSeq, g.nextProbe = g.Seq, now+probeEvery
		signature := g.Signature
		for _, member := range missing {
			g.Job.probe(g.Members[member], notice{noticeHead{Kind: probe, Context: g.Context, Number: g.Seq}, signature[:]})
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for rank, w := range g.probes {
		if w.seq == g.Seq && w.signature != g.Signature {
			return g.Call.Mismatch(g.Rank, slices.Index(g.Members, rank), &w.signature)
		}
	}
	return nil
}

// Left is the fault of a member that has closed or died.
func Left(member int) *fault.Fault { return fault.Lost(member, "has exited or closed") }

// LinkFailed returns the cause of a message to or from a member having failed with err.
func (g *Group) LinkFailed(member int, err error) error {
	for end := pace.Now() + causeWait; pace.Now() < end; time.Sleep(time.Millisecond) {
		if err := g.Err(); err != nil {
			return err
		}
	}
	for _, gone := range [...]error{io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.ECONNREFUSED, syscall.EPIPE} {
		if errors.Is(err, gone) {
			return Left(member)
		}
	}
	return fault.Lost(member, "cannot be reached ("+err.Error()+")")
}
