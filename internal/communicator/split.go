package communicator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
)

// pair is what a rank tells all others in each of a split's two exchanges.
type pair [2]int64

func (c *Comm) exchange(ctx context.Context, mine pair) (all []pair, seq uint64, err error) {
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
	seq = c.group.Number()
	return all, seq, c.run(ctx, seq, &args)
}

// Split returns the communicator of the ranks that pass this colour, or nil for a negative one.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	if err := c.visit(ctx); err != nil {
		return nil, c.Reject(coll.Split.String(), err)
	}
	g, j := c.group, c.group.Job
	defer g.Depart()
	fresh, formed := j.Forming()
	defer formed()

	choices, seq, err := c.exchange(ctx, pair{int64(color), int64(key)})
	if err != nil {
		return nil, err
	}
	var members []int
	for member, choice := range choices {
		if color >= 0 && choice[0] == int64(color) {
			members = append(members, member)
		}
	}
	slices.SortStableFunc(members, func(a, b int) int { return cmp.Compare(choices[a][1], choices[b][1]) })
	charter := job.Charter{Name: fmt.Sprintf("%s/%d:%d", g.Name, seq, color)}
	for _, member := range members {
		charter.Members = append(charter.Members, g.Members[member])
	}

	offer := pair{int64(fresh)}
	if color >= 0 && members[0] == g.Rank {
		offer[1] = j.ReserveBoard(charter.Members)
	}
	offers, _, err := c.exchange(ctx, offer)
	if err != nil || color < 0 {
		return nil, err
	}
	charter.Context, charter.BoardAt = uint64(offers[members[0]][0]), offers[members[0]][1]
	child, err := c.adopt(j.NewGroup(charter))
	return child, c.Reject(coll.Split.String(), err)
}

// Shrink returns the communicator of the ranks that call it, once all others are gone.
func (c *Comm) Shrink(ctx context.Context) (child *Comm, err error) {
	if err = c.visit(ctx); err == nil {
		defer c.group.Depart()
		var g *job.Group
		if g, err = c.group.Shrink(ctx); err == nil {
			child, err = c.adopt(g)
		}
	}
	return child, c.Reject("shrink", err)
}
