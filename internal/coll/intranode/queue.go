package intranode

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// maxQueueMembers keeps what Bind publishes short enough for the board to have a queue.
const maxQueueMembers = 1024

// queue is a rank's end of the queue through which a bound plan that has a root passes its short sources. A rank then
// waits only for those whose data it needs, and the others get ahead by up to the depth of the queue.
type queue struct {
	*shmem.Queue
	writes bool          // otherwise the rank reads
	peers  []int         // its readers, or its writers
	flags  []*shmem.Flag // by member, for the wait that is under way
	free   int           // the entries that a writer knows it can fill
	late   int           // the member that the latest run has last waited for, or -1
}

// bindQueue gives a plan a queue if it is fit for one on all ranks.
// Cost: one round, unless the signature rules a queue out.
func (r *Runner) bindQueue(ctx context.Context, c *call.Call, policy *offload.Policy) error {
	s, size := c.Kind.Shape(), r.sourceSize(c)
	if !s.Rooted() || size == 0 || size > shmem.MaxQueued || r.size > maxQueueMembers || !r.limits.auto {
		return nil
	}
	own := outcome(0)
	if c.OnDevice() || c.Kernel != nil && !policy.HostSuffices(c.Kernel, size) {
		own = failed
	}
	if all, err := r.outcomeRound(ctx, c, own); all != 0 || err != nil {
		return err
	}
	q := &queue{Queue: r.board.NewQueue(size), writes: (r.rank == c.Root) == (s.Flow == coll.FromRoot), flags: make([]*shmem.Flag, r.size)}
	for member := range r.size {
		if (member == c.Root) != (r.rank == c.Root) {
			q.peers = append(q.peers, member)
		}
	}
	r.queue, q.free = q, q.Depth()
	return nil
}

// queued carries out a run of a plan that has a queue.
func (r *Runner) queued(ctx context.Context, c *call.Call) error {
	q := r.queue
	q.late = -1
	if q.writes {
		if err := r.reserveEntry(ctx, c); err != nil {
			return err
		}
		r.storesForReaders(c.Src.Size()).copy(unsafe.Slice((*byte)(q.Body(r.rank)), c.Src.Size()), c.Src.Bytes())
		q.Publish()
	} else {
		for _, writer := range q.peers {
			q.flags[writer], r.srcs[writer] = q.Written(writer), q.Body(writer)
		}
		if err := r.awaitPeers(ctx, c, q.Number()); err != nil {
			return err
		}
	}
	if c.Dst.Size() > 0 {
		r.writeFromSources(c)
	}
	if !q.writes {
		q.Release()
	}
	return nil
}

// reserveEntry waits until all readers are past the previous use of the present entry. So that it seldom reads their
// flags, it waits for half of the ring to be free. A reader that has left would never get the entry, which is an error.
func (r *Runner) reserveEntry(ctx context.Context, c *call.Call) error {
	q := r.queue
	for _, reader := range q.peers {
		if r.board.Left(reader) {
			return r.cfg.Comm.Lost(reader)
		}
	}
	if q.free == 0 {
		for _, reader := range q.peers {
			q.flags[reader] = q.Taken(reader)
		}
		free := max(q.Depth()/2, 1)
		if err := r.awaitPeers(ctx, c, q.Number()+uint32(free-1-q.Depth())); err != nil {
			return err
		}
		q.free = free
	}
	q.free--
	return nil
}

func (r *Runner) awaitPeers(ctx context.Context, c *call.Call, number uint32) error {
	q := r.queue
	for _, member := range q.peers {
		if !q.flags[member].Reached(number) {
			q.late = member
			if err := r.await(ctx, c, awaited{q.flags, member, number}); err != nil {
				return err
			}
		}
	}
	return nil
}

// LateReader returns the member for which the latest call has waited, if that was a run that found its queue full. That
// member was at an earlier run, so the times of the members' calls of this one do not show it.
func (r *Runner) LateReader() (member int, ok bool) {
	if q := r.queue; q != nil && q.writes && q.late >= 0 {
		return q.late, true
	}
	return 0, false
}
