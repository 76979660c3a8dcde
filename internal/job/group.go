package job

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/transport/shm"
)

// tellWait bounds how long a failing call waits until the others have heard why.
const tellWait = 50 * time.Millisecond

// Group is the ranks of one communicator, as one of them sees it.
//
// One goroutine at a time runs a collective on it, and owns Seq, Call and Signature.
// Fail may be called from any.
type Group struct {
	Job     *Job
	Name    string
	Context uint32 // tells its messages from those of other groups
	Rank    int
	Members []int      // ranks of the job
	Board   *shm.Board // nil unless there are several members, and all are neighbours

	Seq       uint64 // collectives begun
	Call      call.Call
	Signature call.Signature

	cause  atomic.Pointer[fault.Fault]
	blamed atomic.Bool

	mu     sync.Mutex // keeps Close apart from breaking the board, and guards the rest
	closed bool
	probes map[int]waiting // the latest of each rank of the job

	probedSeq uint64
	nextProbe time.Duration
}

func (j *Job) newWorld() (g *Group, err error) {
	g = &Group{Job: j, Name: "world", Rank: j.Identity.Rank, Members: make([]int, j.Identity.Size)}
	for rank := range g.Members {
		g.Members[rank] = rank
	}
	if len(j.neighbours) == len(g.Members) {
		if g.Board, err = j.Segment.Board(len(g.Members), g.Rank, SlotSize); err != nil {
			return nil, err
		}
	}
	j.control.groups.Store(g.Context, g)
	return g, nil
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.Members) }

// Local returns this rank's place among the members on its host, and their number.
func (g *Group) Local() (rank, size int) {
	for member, r := range g.Members {
		if _, here := slices.BinarySearch(g.Job.local, r); here {
			size++
			if member < g.Rank {
				rank++
			}
		}
	}
	return rank, size
}

// Alive reports whether a member of a group with a Board has neither closed nor died.
func (g *Group) Alive(member int) bool { return g.Job.alive(g.Members[member]) }

// Err returns what broke the group, or nil.
func (g *Group) Err() error {
	if g.cause.Load() == nil && (g.Board == nil || !g.Board.Broken()) {
		return nil
	}
	return g.Fail(nil)
}

// Fail breaks the group on all its ranks, for good, and returns the first cause: err, or
// one that came before it.
func (g *Group) Fail(err error) error {
	f, ok := errors.AsType[*fault.Fault](err)
	if !ok && err != nil {
		f = fault.GaveUp(g.Rank, err)
	}
	cause := g.record(f)
	if cause == nil {
		return err
	}
	if cause == f && g.Board == nil {
		limit := time.NewTimer(tellWait)
		defer limit.Stop()
		select {
		case <-g.Job.tellAll(g.Members, notice{noticeHead{Kind: broke, Context: g.Context}, f.Encode()}):
		case <-limit.C:
		}
	}
	if errors.Is(cause, fault.ErrPeerLost) && cause.Rank >= 0 && cause.Rank < g.Size() && !g.blamed.Swap(true) {
		g.Job.hub.Blame(g.Members[cause.Rank])
	}
	return cause
}

// record makes f the cause unless there is one, here or on the board, and returns the cause.
func (g *Group) record(f *fault.Fault) *fault.Fault {
	g.mu.Lock()
	defer g.mu.Unlock()
	if cause := g.cause.Load(); cause != nil || g.closed {
		return cause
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
	return f
}

// Close leaves the group. No collective may be running on it.
func (g *Group) Close() error {
	g.Job.control.groups.Delete(g.Context)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	if g.Board == nil {
		return nil
	}
	return g.Board.Close()
}
