package communicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// slotSize is that of every board but the world's. It is smaller, since there may be many.
	slotSize = 64 << 10
	// noBoard stands for the place of the board of a communicator that has none.
	noBoard = 0
)

// pair is what a rank tells all others in each of the two allgathers of a split.
type pair [2]int64

// allgather returns the pairs of all members, and the sequence number of the collective.
func (c *Comm) allgather(ctx context.Context, mine pair) (all []pair, seq uint64, err error) {
	all = make([]pair, c.group.Size())
	all[c.group.Rank] = mine
	v := offload.HostView(unsafe.Pointer(&all[0]), len(all)*int(unsafe.Sizeof(mine)))
	args := call.Call{Kind: coll.Split, Dst: v, Src: v}
	if args.Type, err = fold.TypeOf[pair](); err == nil {
		err = c.check(ctx, &args)
	}
	if err != nil {
		return nil, 0, err
	}
	seq = c.nextSeq()
	return all, seq, c.run(ctx, seq, &args)
}

// Split returns the communicator of the ranks that pass this colour, or nil for a negative one.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if err := c.acquire(ctx); err != nil {
		return nil, c.CallError(coll.Split.String(), err)
	}
	defer c.release()
	newContext, created := c.env.Control.BeginCreating()
	defer created()

	choices, seq, err := c.allgather(ctx, pair{int64(color), int64(key)})
	if err != nil {
		return nil, err
	}
	var members, ranks []int
	for member, choice := range choices {
		if color >= 0 && choice[0] == int64(color) {
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a][1], choices[b][1]) })
	for _, member := range members {
		ranks = append(ranks, c.group.Members[member])
	}

	// The first member of each new communicator provides its context and its board.
	mine := pair{int64(newContext), noBoard}
	if color >= 0 && members[0] == c.group.Rank {
		mine[1] = c.reserveBoard(ranks)
	}
	provided, _, err := c.allgather(ctx, mine)
	if err != nil || color < 0 {
		return nil, err
	}
	first := provided[members[0]]
	child, err := c.newChild(fmt.Sprintf("%s/%d:%d", c.group.Name, seq, color), uint64(first[0]), ranks, first[1])
	return child, c.CallError(coll.Split.String(), err)
}

// SplitByHost splits c into one communicator for each host.
func (c *Comm) SplitByHost(ctx context.Context) (*Comm, error) {
	if err := c.usable(ctx); err != nil {
		return nil, c.CallError(coll.Split.String(), err)
	}
	return c.Split(ctx, c.env.Topology.Local[0], 0)
}

// Shrink returns the communicator of the ranks that call it, once all others are gone.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	child, err := c.shrink(ctx)
	return child, c.CallError("shrink", err)
}

func (c *Comm) shrink(ctx context.Context) (*Comm, error) {
	if err := c.acquire(ctx); err != nil {
		return nil, err
	}
	defer c.release()
	newContext, created := c.env.Control.BeginCreating()
	defer created()
	s, err := c.env.Control.Shrink(ctx, control.ShrinkCall{Group: c.group, NewContext: newContext, ReserveBoard: c.reserveBoard, Closing: c.closing})
	if err != nil {
		return nil, err
	}
	return c.newChild(c.group.Name+"/shrunk", s.Context, s.Members, s.BoardAt)
}

// reserveBoard reserves the board of a new communicator of some ranks, and returns where it is.
func (c *Comm) reserveBoard(ranks []int) int64 {
	if len(ranks) < 2 || !c.env.Topology.AllNeighbours(ranks) {
		return noBoard
	}
	at, err := c.env.Topology.Segment.NewBoard(len(ranks), slotSize)
	if err != nil {
		c.env.Logger.Warn("no shared memory for a new communicator's board: its collectives will be slower", "cause", err)
		return noBoard
	}
	return at
}

// newChild returns a communicator that its members have agreed on. If this rank cannot map the board,
// the communicator is broken from the start. The caller holds a reference on c.
func (c *Comm) newChild(name string, context uint64, ranks []int, boardAt int64) (*Comm, error) {
	g := group.New(name, context, ranks, c.env.Topology.Rank)
	var board *shmem.Board
	var mapErr error
	if boardAt != noBoard {
		board, mapErr = c.env.Topology.Segment.Board(boardAt, g.Size(), g.Rank, slotSize)
	}
	child := newComm(c.env, c.siblings, g, board)
	if mapErr != nil {
		_ = child.Fail(mapErr) // its first call returns the error
	}
	if !c.siblings.add(child) {
		return nil, errors.Join(fault.ErrClosed, child.leave())
	}
	return child, nil
}
