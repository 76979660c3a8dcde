package communicator

import (
	"context"
	"slices"

	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// slotSize is that of every board but the world's. It is smaller, since there may be many.
	slotSize = 64 << 10
	// noBoard stands for the place of a board that a host does not have.
	noBoard = 0
)

// hostBoards says which members of a communicator share a board. The members on a host have one if there are several,
// unless the host had no memory for it. It does not change once the communicator has been returned to the program.
type hostBoards struct {
	labels  []int        // by member; they are equal for those that share a board
	board   *shmem.Board // nil if this rank has none
	onBoard []int        // the members that share it, in ascending order
}

// allOnBoard reports whether all members share this rank's board.
func (b *hostBoards) allOnBoard() bool { return b.board != nil && len(b.onBoard) == len(b.labels) }

// hasLeft reports whether a member that shares this rank's board has closed it.
func (b *hostBoards) hasLeft(member int) bool {
	local, _ := slices.BinarySearch(b.onBoard, member)
	return b.board.Left(local)
}

// firstNeighbours returns, for each of some ranks of the job, the index of the first of them that is its neighbour.
func (env *Env) firstNeighbours(ranks []int) []int {
	firsts, byLabel := make([]int, len(ranks)), map[int]int{}
	for i, rank := range ranks {
		label := env.Topology.Labels[rank]
		if _, seen := byLabel[label]; !seen {
			byLabel[label] = i
		}
		firsts[i] = byLabel[label]
	}
	return firsts
}

// neighboursAmong returns those of some ranks of the job that are this rank's neighbours, or the rank itself.
func (env *Env) neighboursAmong(ranks []int) []int {
	t := env.Topology
	return slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return t.Labels[rank] != t.Labels[t.Rank] })
}

// mapBoards returns the boards of a communicator of some ranks. placeOf says where the board is that the first member
// of a host has reserved, if it has. After an error the rank has no board, and the communicator must be broken.
func (env *Env) mapBoards(ranks []int, slotSize int, placeOf func(first int) (at int64, reserved bool)) (b hostBoards, err error) {
	b.labels = env.firstNeighbours(ranks)
	me := slices.Index(ranks, env.Topology.Rank)
	for member, first := range b.labels {
		if _, reserved := placeOf(first); !reserved {
			b.labels[member] = member
		}
	}
	for member, label := range b.labels {
		if label == b.labels[me] {
			b.onBoard = append(b.onBoard, member)
		}
	}
	if len(b.onBoard) > 1 {
		at, _ := placeOf(b.onBoard[0])
		b.board, err = env.Topology.Segment.Board(at, len(b.onBoard), slices.Index(b.onBoard, me), slotSize)
	}
	return b, err
}

// useBoards gives a new communicator its boards.
func (c *Comm) useBoards(b hostBoards) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hostBoards, c.scheduler = b, nil
	if b.board == nil {
		return
	}
	if cause := c.Cause(); cause != nil && !b.board.Broken() {
		b.board.Break(cause.Encode())
	}
	env, e := c.env, c.env.Endpoint
	cfg := intranode.Config{
		Group: c.group, Comm: c, Board: b.board, Segment: env.Topology.Segment, Windows: env.Windows,
		Exporter: e.Exporter, Imports: &e.Imports, Probes: env.Probes, Waited: &e.Waited, Logger: env.Logger,
		Sizes: env.Sizes.Board, Algorithm: env.Algorithm, Crowded: env.Topology.Crowded,
	}
	if b.allOnBoard() {
		c.intranode = intranode.New(cfg)
	} else {
		c.stage = intranode.NewStage(cfg, b.onBoard)
	}
}

// reserveBoard reserves a board for some ranks, if there are several and all are neighbours.
func (c *Comm) reserveBoard(ranks []int) control.Board {
	if len(ranks) < 2 || !c.env.Topology.AllNeighbours(ranks) {
		return control.Board{At: noBoard}
	}
	segment, logger := c.env.Topology.Segment, c.env.Logger
	locals := make([]int, len(ranks))
	for member, rank := range ranks {
		locals[member], _ = c.env.Topology.LocalRank(rank)
	}
	at, err := segment.NewBoard(len(ranks), slotSize)
	if err == nil {
		err = segment.SetBoardMembers(at, locals)
	}
	if err != nil {
		logger.Warn("no shared memory for a new communicator's board: its collectives will be slower", "cause", err)
		return control.Board{At: noBoard}
	}
	return control.Board{At: at, Free: func() {
		if err := segment.FreeBoard(at); err != nil {
			logger.Warn("the shared memory of a closed communicator's board stays reserved", "cause", err)
		}
	}}
}

// reserveHostBoard reserves the board of this host for a new communicator of some ranks, if this rank is the first of
// them here, and returns its place. That is then sent to the others by a collective on c.
func (c *Comm) reserveHostBoard(context uint64, ranks []int) int64 {
	here := c.env.neighboursAmong(ranks)
	if here[0] != c.env.Topology.Rank {
		return noBoard
	}
	board := c.reserveBoard(here)
	c.watchdog.KeepBoard(context, here, board)
	return board.At
}

// addBoards gives its boards to a communicator from Shrink that spans hosts. The survivors' agreement has space for only
// one. If this fails, the communicator is broken.
func (c *Comm) addBoards(ctx context.Context) {
	ranks := c.group.Members
	firsts := c.env.firstNeighbours(ranks)
	hosts := 0
	for member, first := range firsts {
		if first == member {
			hosts++
		}
	}
	if hosts == 1 || hosts == len(ranks) || c.acquire(ctx) != nil {
		return
	}
	defer c.release()
	places, _, err := c.allgather(ctx, entry{c.reserveHostBoard(c.group.Context, ranks)})
	if err != nil {
		return
	}
	boards, err := c.env.mapBoards(ranks, slotSize, func(first int) (int64, bool) { return places[first][0], places[first][0] != noBoard })
	c.useBoards(boards)
	if err != nil {
		_ = c.Fail(err) // its first call returns the error
	}
}
