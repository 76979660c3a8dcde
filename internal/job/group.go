package job

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	// SlotSize is what a rank can post on the world's board in one round. Other groups
	// have smaller boards, since there may be many.
	SlotSize      = 256 << 10
	otherSlotSize = 64 << 10
)

// Group is the ranks of one communicator, as one of them sees it.
//
// Whoever has entered it owns Seq, Call and Signature, and may use Board. Its methods may
// be called from any goroutine.
type Group struct {
	Job     *Job
	Name    string
	Context uint64 // tells its messages from those of other groups
	Rank    int
	Members []int        // ranks of the job
	Board   *shmem.Board // nil unless there are several members, and all are neighbours

	Seq       uint64 // of the running collective
	Call      call.Call
	Signature call.Signature

	index      map[int]int // from ranks of the job to members; nil for the world
	cause      atomic.Pointer[fault.Fault]
	blamed     atomic.Bool
	patrolling atomic.Bool
	turns
	vigil Vigil // of the running collective

	mu        sync.Mutex // keeps Close apart from breaking the board, and guards the rest
	closed    bool
	sightings map[int]*sighting // by member
	reported  uint64            // the latest collective whose stall this rank has logged
}

// groups are the groups that a rank is a member of.
type groups struct {
	mu          sync.Mutex
	open        map[uint64]*Group // by context
	forming     int               // calls that may add one
	lastContext uint64
}

// group returns the group of a context, or else whether this rank has closed it or will never
// have it: contexts are never used twice, and others learn of one only while this rank is
// forming it.
func (j *Job) group(context uint64) (g *Group, closed bool) {
	j.groups.mu.Lock()
	g, forming := j.groups.open[context], j.groups.forming > 0
	j.groups.mu.Unlock()
	return g, g == nil && (!forming || j.Endpoint.Forgotten(context))
}

// Forming says that this rank may join new groups until it calls done. It returns a context
// that no other call in the job does.
func (j *Job) Forming() (context uint64, done func()) {
	gs := &j.groups
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.forming++
	gs.lastContext++
	return uint64(j.Identity.Rank)<<40 | gs.lastContext, func() {
		gs.mu.Lock()
		defer gs.mu.Unlock()
		gs.forming--
	}
}

// Charter is what the members of a new group agree on.
type Charter struct {
	Name    string
	Context uint64
	Members []int // ranks of the job
	BoardAt int64 // from ReserveBoard
}

// ReserveBoard returns where a new group's board is, or 0 if it can have none.
func (j *Job) ReserveBoard(members []int) int64 {
	if len(members) < 2 || slices.ContainsFunc(members, func(r int) bool { return !j.neighbour(r) }) {
		return 0
	}
	at, err := j.Segment.NewBoard(len(members), otherSlotSize)
	if err != nil {
		j.Logger.Warn("no shared memory for a new communicator's board: its collectives will be slower", "cause", err)
		return 0
	}
	return at
}

// NewGroup returns a group that this rank is a member of. If it cannot map the board, the
// group is broken from the start.
func (j *Job) NewGroup(c Charter) *Group {
	g := &Group{Job: j, Name: c.Name, Context: c.Context, Members: c.Members, index: map[int]int{}}
	for member, rank := range c.Members {
		g.index[rank] = member
	}
	g.Rank = g.index[j.Identity.Rank]
	var err error
	if c.BoardAt != 0 {
		g.Board, err = j.Segment.Board(c.BoardAt, g.Size(), g.Rank, otherSlotSize)
	}
	if j.register(g); err != nil {
		_ = g.Fail(err) // its first call returns that
	}
	return g
}

func (j *Job) newWorld() (g *Group, err error) {
	g = &Group{Job: j, Name: "world", Rank: j.Identity.Rank, Members: make([]int, j.Identity.Size)}
	for rank := range g.Members {
		g.Members[rank] = rank
	}
	if len(j.neighbours) == len(g.Members) {
		if g.Board, err = j.Segment.Board(0, len(g.Members), g.Rank, SlotSize); err != nil {
			return nil, err
		}
	}
	j.register(g)
	return g, nil
}

func (j *Job) register(g *Group) {
	g.changed.L = &g.mu
	j.groups.mu.Lock()
	defer j.groups.mu.Unlock()
	j.groups.open[g.Context] = g
}

// Size returns the number of members.
func (g *Group) Size() int { return len(g.Members) }

// Member returns the number in the group of one of its ranks of the job.
func (g *Group) Member(rank int) int {
	if g.index == nil {
		return rank
	}
	return g.index[rank]
}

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

// Neighbourhoods returns a label for each member, equal for those that are neighbours.
func (g *Group) Neighbourhoods() []int {
	labels := make([]int, g.Size())
	for member, rank := range g.Members {
		labels[member] = g.Job.labels[rank]
	}
	return labels
}

// Alive reports whether a member of a group with a Board has neither closed it, nor failed to
// make it, nor died.
func (g *Group) Alive(member int) bool {
	return !g.Board.Left(member) && !g.seen(member).left && g.Job.Alive(g.Members[member])
}
