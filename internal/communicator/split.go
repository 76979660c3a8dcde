package communicator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// entry is what a rank tells all others in each of the two allgathers of a split.
type entry [3]int64

// allgatherFunc returns the entries of all members, and the sequence number of the collective.
type allgatherFunc func(ctx context.Context, mine entry) (all []entry, seq uint64, err error)

func (c *Comm) allgather(ctx context.Context, mine entry) (all []entry, seq uint64, err error) {
	return c.allgatherAs(ctx, coll.Split, mine)
}

func (c *Comm) allgatherAs(ctx context.Context, kind coll.Kind, mine entry) (all []entry, seq uint64, err error) {
	all = make([]entry, c.group.Size())
	all[c.group.Rank] = mine
	v := offload.HostView(unsafe.Pointer(&all[0]), len(all)*int(unsafe.Sizeof(mine)))
	args := call.Call{Kind: kind, Dst: v, Src: v}
	if args.Type, err = fold.TypeOf[entry](); err == nil {
		err = c.check(ctx, &args)
	}
	if err != nil {
		return nil, 0, err
	}
	seq = c.nextSeq(&args)
	return all, seq, c.run(ctx, seq, &args)
}

// Split returns the communicator of the ranks that pass this colour, or nil for a negative one.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	return c.split(ctx, coll.Split, color, key, c.allgather)
}

// split takes the context of each new communicator from its first member, and each board from the first on that host.
// The context comes with the first allgather, and no rank finishes the second before all have begun it. So when a
// rank has the communicator, every member expects it, or has given it up.
func (c *Comm) split(ctx context.Context, kind coll.Kind, color, key int, allgather allgatherFunc) (*Comm, error) {
	if err := c.acquire(ctx); err != nil {
		return nil, c.CallError(kind.String(), err)
	}
	defer c.release()
	choices, seq, err := allgather(ctx, entry{int64(color), int64(key), int64(c.env.Control.NewContext())})
	if err != nil {
		return nil, err
	}
	if color < 0 {
		_, _, err := allgather(ctx, entry{noBoard})
		return nil, err
	}
	var members, ranks []int
	for member, choice := range choices {
		if choice[0] == int64(color) {
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a][1], choices[b][1]) })
	for _, member := range members {
		ranks = append(ranks, c.group.Members[member])
	}

	newContext := uint64(choices[members[0]][2])
	done := c.env.Control.Expect(newContext)
	defer done()
	places, _, err := allgather(ctx, entry{c.reserveHostBoard(kind, newContext, ranks)})
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s/%d:%d", c.group.Name, seq, color)
	if kind == coll.Bind {
		name = fmt.Sprintf("%s/plan%d", c.group.Name, seq)
	}
	boards, mapErr := c.env.mapBoards(ranks, slotSize, func(first int) (int64, bool) {
		at := places[members[first]][0]
		return at, at != noBoard
	})
	child, err := c.newChild(group.New(name, newContext, ranks, c.env.Topology.Rank), boards, mapErr)
	return child, c.CallError(kind.String(), err)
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
	if cause := c.siblings.ended.Load(); cause != nil {
		return nil, cause
	}
	c.recordCall(history.Shrink, callers.Depth)
	var (
		o    observation
		wait control.WaitState
	)
	o.begin(ctx, c, history.Shrink)
	s, err := c.env.Control.Shrink(ctx, control.ShrinkCall{
		Group: c.group, ReserveBoard: c.reserveBoard, Closing: c.closing,
		Watch: func(waited time.Duration, missing []int) error {
			if cause := c.siblings.ended.Load(); cause != nil {
				return cause
			}
			return c.watchdog.WatchShrink(&wait, waited, missing)
		},
	})
	wait.End()
	o.end(messageOutcome{peer: noPeer, awaited: noPeer, err: err})
	if errors.Is(err, fault.ErrBroken) {
		_ = c.Fail(err) // the others have left this rank out, which says more than an earlier cause
	}
	if err != nil {
		return nil, err
	}
	boards, mapErr := c.boardsAfterShrink(s.Context, s.Members, s.BoardAt)
	return c.newChild(group.New(shrunkName(c.group.Name), s.Context, s.Members, c.env.Topology.Rank), boards, mapErr)
}

// shrunkName returns "world/shrunk" for "world", "world/shrunk2" for that, and so on.
func shrunkName(parent string) string {
	const suffix = "/shrunk"
	if strings.HasSuffix(parent, suffix) {
		return parent + "2"
	}
	stem := strings.TrimRight(parent, "0123456789")
	if times, err := strconv.Atoi(parent[len(stem):]); err == nil && strings.HasSuffix(stem, suffix) {
		return stem + strconv.Itoa(times+1)
	}
	return parent + suffix
}

// newChild returns a communicator that its members have agreed on. If mapErr says that this rank could not map its
// board, the communicator is broken from the start. The caller holds a reference on c.
func (c *Comm) newChild(g *group.Group, boards hostBoards, mapErr error) (*Comm, error) {
	child := newComm(c.env, c.siblings, g, boards)
	if mapErr != nil {
		_ = child.Fail(mapErr) // its first call returns the error
	}
	if !c.siblings.add(child) {
		return nil, errors.Join(fault.ErrClosed, child.leave())
	}
	if cause := c.siblings.ended.Load(); cause != nil {
		_ = child.Fail(cause) // as above
	}
	return child, nil
}
