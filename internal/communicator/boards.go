package communicator

import (
	"cmp"
	"errors"
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// slotSize is that of every board but the world's. It is smaller, since there may be many.
	slotSize = 64 << 10
	// noBoard stands for the place of a board that a host does not have.
	noBoard = 0
	// lostBoard stands for that of one which the other hosts expect it to have, and which could not be reserved.
	lostBoard = -1
)

var errNoBoard = errors.New("its host has no shared memory left for the new communicator's board")

// hostBoards says which members of a communicator share a board. The members on a host have one if there are several,
// unless the host had no memory for it. It does not change.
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
	if len(b.onBoard) == 1 {
		return b, nil
	}
	at, _ := placeOf(b.onBoard[0])
	if at == lostBoard {
		return b, errNoBoard
	}
	b.board, err = env.Topology.Segment.Board(at, len(b.onBoard), slices.Index(b.onBoard, me), slotSize)
	return b, err
}

// openBoard prepares the collectives of a new communicator whose rank has a board.
func (c *Comm) openBoard() {
	env, e := c.env, c.env.Endpoint
	cfg := intranode.Config{
		Group: c.group, Comm: c, Board: c.board, Segment: env.Topology.Segment, Windows: env.Windows,
		Exporter: e.Exporter, Imports: &e.Imports, Probes: env.Probes, Waited: &e.Waited, Logger: env.Logger,
		Sizes: env.Sizes.Board, Algorithm: env.Algorithm, Crowded: env.Topology.Crowded,
	}
	if c.allOnBoard() {
		c.intranode = intranode.New(cfg)
	} else {
		c.stage = intranode.NewStage(cfg, c.onBoard)
	}
}

// reserveBoard reserves a board for some ranks, if there are several and all are neighbours.
func (c *Comm) reserveBoard(ranks []int) control.Board { return c.takeBoard(ranks, false) }

// takeBoard is reserveBoard, which with mayReuse prefers the board of a communicator that has been closed.
func (c *Comm) takeBoard(ranks []int, mayReuse bool) control.Board {
	if len(ranks) < 2 || !c.env.Topology.AllNeighbours(ranks) {
		return control.Board{At: noBoard}
	}
	segment, logger := c.env.Topology.Segment, c.env.Logger
	locals := make([]int, len(ranks))
	for member, rank := range ranks {
		locals[member], _ = c.env.Topology.LocalRank(rank)
	}
	var (
		at     int64
		reused bool
		err    error
	)
	if mayReuse {
		at, reused = segment.ReuseBoard(len(ranks), slotSize)
	}
	if !reused {
		at, err = segment.NewBoard(len(ranks), slotSize)
	}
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
func (c *Comm) reserveHostBoard(kind coll.Kind, context uint64, ranks []int) int64 {
	here := c.env.neighboursAmong(ranks)
	if here[0] != c.env.Topology.Rank {
		return noBoard
	}
	board := c.takeBoard(here, kind != coll.Bind) // a plan needs one that starts as zeros
	c.watchdog.KeepBoard(context, here, board)
	return board.At
}

// boardsAfterShrink returns the boards of the communicator that the survivors of c have agreed on. If they span hosts,
// a host has a board if it has one in c, so that no rank has to wait for another.
func (c *Comm) boardsAfterShrink(context uint64, ranks []int, agreedAt int64) (hostBoards, error) {
	if c.env.Topology.AllNeighbours(ranks) {
		return c.env.mapBoards(ranks, slotSize, func(int) (int64, bool) { return agreedAt, agreedAt != noBoard })
	}
	sharing := make([]int, c.Size()) // by label
	for _, label := range c.labels {
		sharing[label]++
	}
	hadBoard := func(rank int) bool { return sharing[c.labels[c.group.Member(rank)]] > 1 }
	at := int64(lostBoard)
	if here := c.env.neighboursAmong(ranks); len(here) > 1 && c.board != nil {
		at = c.successor(context, here)
	}
	return c.env.mapBoards(ranks, slotSize, func(first int) (int64, bool) { return at, hadBoard(ranks[first]) })
}

// successor returns the place of the board of this host's survivors, or lostBoard. Whichever of them comes first reserves
// it, and names it on the board of c.
func (c *Comm) successor(context uint64, here []int) int64 {
	word := c.board.Successor()
	if word.Load() == noBoard {
		switch board := c.reserveBoard(here); {
		case board.At == noBoard:
		case word.CompareAndSwap(noBoard, board.At):
			c.watchdog.KeepBoard(context, here, board)
		default:
			board.Free()
		}
	}
	return cmp.Or(word.Load(), lostBoard)
}
