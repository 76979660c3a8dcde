package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// work is what a rank does on c until that breaks, or until over is closed on all ranks. Its calls that may be
// cancelled use exposed.
type work func(exposed context.Context, c *comm.Comm, over <-chan struct{}) error

// endure has the mishap happen during some work, and shrinks the communicator afterwards. It does so several
// times if the mishap neither ends the victim nor takes long.
func (r *chaosRank) endure(ctx context.Context, world *comm.Comm, times int, w work) error {
	if r.mishap == kill || r.mishap == stop {
		times = 1
	}
	c := world
	for range times {
		exposed, over := r.schedule(ctx)
		err := w(exposed, c, over)
		<-over
		if err == nil && r.mishap == kill {
			return errors.New("the work has ended without the victim")
		}
		if err := r.unexplained(c, err); err != nil {
			return err
		}
		if c, err = replaceByShrunk(ctx, world, c); err != nil {
			return err
		}
	}
	return r.checkSurvivors(ctx, c)
}

// replaceByShrunk shrinks c, and then closes it unless it is the world.
func replaceByShrunk(ctx context.Context, world, c *comm.Comm) (*comm.Comm, error) {
	next, err := c.Shrink(ctx)
	if err == nil && c != world {
		err = c.Close()
	}
	return next, err
}

// checkSurvivors checks that c has all the ranks that live, and that it works.
func (r *chaosRank) checkSurvivors(ctx context.Context, c *comm.Comm) error {
	var want []int
	for rank := range len(r.hosts) {
		if r.mishap != kill || rank != r.victim {
			want = append(want, rank)
		}
	}
	if !slices.Equal(c.WorldRanks(), want) {
		return fmt.Errorf("the ranks %v are left, want %v", c.WorldRanks(), want)
	}
	p := r.program
	p.seed, p.steps = r.seed, 2
	if err := p.run(ctx, c); err != nil {
		return fmt.Errorf("after the recovery: %w", err)
	}
	return nil
}

// repeat runs a step until it fails, or until over is closed on all ranks.
func repeat(ctx context.Context, c *comm.Comm, over <-chan struct{}, step func(i int) error) (err error) {
	for i, done := 0, false; err == nil && !done; i++ {
		if err = step(i); err == nil {
			done, err = collective.AllreduceValue(ctx, c, closed(over), reduce.And)
		}
	}
	return err
}

func (r *chaosRank) amidCollectives(ctx context.Context, world *comm.Comm) error {
	return r.endure(ctx, world, 1, func(exposed context.Context, c *comm.Comm, over <-chan struct{}) error {
		return repeat(exposed, c, over, func(i int) error {
			p := r.program
			p.seed += uint64(i)
			if r.mishap == cancel { // a wait for a stream would end with the context, and leave its collective running
				p.device, p.places = nil, ranktest.HostPlaces
			}
			return p.run(exposed, c)
		})
	})
}

func (r *chaosRank) amidSplits(ctx context.Context, world *comm.Comm) error {
	return r.endure(ctx, world, 4, func(exposed context.Context, c *comm.Comm, over <-chan struct{}) error {
		return repeat(ctx, c, over, func(i int) error {
			child, err := splitInTurn(exposed, c, i)
			if child == nil {
				return err
			}
			return errors.Join(r.useChild(ctx, child), child.Close())
		})
	})
}

// splitInTurn makes a communicator in each of the ways, depending on i.
func splitInTurn(ctx context.Context, c *comm.Comm, i int) (*comm.Comm, error) {
	switch i % 4 {
	case 0:
		return c.Dup(ctx)
	case 1:
		return c.Split(ctx, c.Rank()/2, -c.Rank())
	case 2:
		return c.SplitByHost(ctx)
	}
	return c.Split(ctx, min(c.Rank()-1, 0), 0)
}

// useChild runs a collective on the result of a split. That fails if the split has failed on another member,
// which leaves it to the next call on the parent to report the cause.
func (r *chaosRank) useChild(ctx context.Context, child *comm.Comm) error {
	ranks := make([]int, child.Size())
	switch err := collective.Allgather(ctx, child, accel.Host(ranks), accel.Host([]int{r.worldRank})); {
	case err == nil && !slices.Equal(ranks, child.WorldRanks()):
		return fmt.Errorf("%w: the ranks %v are in the communicator of the ranks %v", errDamaged, ranks, child.WorldRanks())
	case err != nil && (r.mishap == stop || !errors.Is(err, comm.ErrPeerLost)):
		return fmt.Errorf("%w: in the new communicator: %w", errDamaged, err)
	}
	return nil
}

// amidShrinks shrinks the result of each Shrink. All ranks must see the victim go in the same one.
func (r *chaosRank) amidShrinks(ctx context.Context, world *comm.Comm) error {
	const shrinks = 8
	c, sizes, first := world, 0, r.common.IntN(3) // from the second on, the control connections are there
	exposed, over := ctx, (<-chan struct{})(nil)
	for i := range shrinks {
		if i == first || i > first && r.mishap == cancel {
			exposed, over = r.schedule(ctx)
		}
		if i == shrinks-1 {
			<-over
		}
		next, err := replaceByShrunk(exposed, world, c)
		if errors.Is(err, context.Canceled) && exposed.Err() != nil {
			next, err = replaceByShrunk(ctx, world, c)
		}
		if err != nil {
			return fmt.Errorf("shrink %d: %w", i, err)
		}
		c, sizes = next, sizes*10+next.Size()
	}
	if err := expect(ctx, c, reduce.Max, 1, sizes, sizes); err != nil {
		return fmt.Errorf("the sizes after the shrinks differ: %w", err)
	}
	return r.checkSurvivors(ctx, c)
}
