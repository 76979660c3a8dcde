package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// consistsOf checks that a communicator works, and holds these ranks of the world.
func consistsOf(ctx context.Context, c, world *comm.Comm, want ...int) error {
	got := make([]int, c.Size())
	if err := collective.Allgather(ctx, c, accel.Host(got), one(world.Rank())); err != nil {
		return err
	}
	before := (c.Rank() + c.Size() - 1) % c.Size()
	s, err := comm.Sendrecv(ctx, c, one(0), comm.AnySource, 0, one(0), (c.Rank()+1)%c.Size(), 0)
	if err == nil && (!slices.Equal(got, want) || !slices.Equal(c.WorldRanks(), want) || s.Source != before) {
		return fmt.Errorf("the ranks are %v, want %v; a message came from %d, want %d", got, want, s.Source, before)
	}
	return err
}

func TestSplitOrdersByKeyAndLetsRanksOptOut(t *testing.T) {
	bothWays(t, 6, func(ctx context.Context, world *comm.Comm) error {
		r := world.Rank()
		c, err := world.Split(ctx, []int{7, 0, 7, -1, 7, 0}[r], []int{5, 1, -3, 0, 5, 1}[r])
		if err != nil || r == 3 {
			if c != nil {
				return errors.New("a negative colour gave a communicator")
			}
			return errors.Join(err, c.Close())
		}
		twin, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		want := [][]int{{2, 0, 4}, {1, 5}}[r%2]
		return errors.Join(consistsOf(ctx, c, world, want...), c.Close(), consistsOf(ctx, twin, world, want...))
	})
}

func TestSplitByHost(t *testing.T) {
	onHosts := func(rank int, cfg *ranktest.Rank) { cfg.Host = "abaab"[rank : rank+1] }
	ranktest.Job{Ranks: 5, Adjust: onHosts}.Run(t, func(ctx context.Context, world *comm.Comm) error {
		c, err := world.SplitByHost(ctx)
		if err != nil {
			return err
		}
		if c.Rank() != world.LocalRank() || c.Size() != world.LocalSize() {
			return fmt.Errorf("rank %d of %d on the host", c.Rank(), c.Size())
		}
		if r := world.Rank(); r == 1 || r == 4 {
			return consistsOf(ctx, c, world, 1, 4)
		}
		return consistsOf(ctx, c, world, 0, 2, 3)
	})
}

func TestCommunicatorsKeepApart(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, world *comm.Comm) error {
		a, errA := world.Dup(ctx)
		b, errB := world.Dup(ctx)
		if err := errors.Join(errA, errB); err != nil {
			return err
		}
		peer := 1 - world.Rank()
		err := errors.Join(comm.Send(ctx, a, one(1), peer, 0), comm.Send(ctx, b, one(2), peer, 0), receives(ctx, b, peer, 0, 2), receives(ctx, a, peer, 0, 1))

		// Collectives start in opposite orders, and goroutines split at the same time.
		var requests []comm.Request
		var splits errgroup.Group
		for _, c := range [][]*comm.Comm{{a, b}, {b, a}}[world.Rank()] {
			plan, planErr := collective.PlanBarrier(c)
			r, startErr := plan.Start()
			requests, err = append(requests, r), errors.Join(err, planErr, startErr)
			splits.Go(func() error {
				child, err := c.Dup(ctx)
				if err != nil {
					return err
				}
				return consistsOf(ctx, child, world, 0, 1)
			})
		}
		err = errors.Join(err, comm.WaitAll(ctx, requests...), splits.Wait())

		broken := ranktest.Says(collective.Bcast(ctx, a, one(0), world.Rank()), comm.ErrMismatch, "on world/1:0")
		return errors.Join(err, broken, consistsOf(ctx, b, world, 0, 1), consistsOf(ctx, world, world, 0, 1))
	})
}

func TestARankThatClosesOneCommunicatorIsLostOnlyThere(t *testing.T) {
	t.Parallel()
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			bothWays(t, 2, func(ctx context.Context, world *comm.Comm) error {
				c, err := world.Dup(ctx)
				switch {
				case err != nil:
				case world.Rank() == 1:
					err = errors.Join(comm.Send(ctx, c, one(3), 0, 1), c.Close())
				default:
					err = errors.Join(receives(ctx, c, 1, 1, 3), ranktest.Says(wait(ctx, c), comm.ErrPeerLost, "rank 1 has closed"))
				}
				return errors.Join(err, collective.Barrier(ctx, world))
			})
		})
	}
}

func TestAClosedCommunicatorIsNoticedBehindOtherWaits(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, world *comm.Comm) error {
		c, err := world.Dup(ctx)
		if err == nil && world.Rank() == 0 {
			first, _ := comm.StartRecv(world, one(0), 1, 0)
			second, _ := comm.StartRecv(c, one(0), 1, 0)
			_, _, err = comm.WaitAny(ctx, []comm.Request{first, second})
			err = ranktest.Says(err, comm.ErrPeerLost, "recv on world/1:0")
		}
		return errors.Join(err, c.Close(), errorOf(world.Dup(ctx)))
	})
}

func TestMessagesToAClosedCommunicatorGiveTheirCreditBack(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, world *comm.Comm) error {
		for range 60 {
			c, err := world.Dup(ctx)
			if err == nil && world.Rank() == 1 {
				err = errors.Join(c.Close(), comm.Send(ctx, world, one(1), 0, 0), receives(ctx, world, 0, 0, 2))
			} else if err == nil {
				unwanted := accel.Host(make([]byte, 64<<10))
				err = errors.Join(receives(ctx, world, 1, 0, 1), comm.Send(ctx, c, unwanted, 1, 0), comm.Send(ctx, world, one(2), 1, 0), c.Close())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func TestAThousandCommunicatorsLeaveNothingBehind(t *testing.T) {
	held := func() (descriptors, mappings int) {
		fds, _ := os.ReadDir("/proc/self/fd")
		maps, _ := os.ReadFile("/proc/self/maps")
		return len(fds), strings.Count(string(maps), "memfd:gompi")
	}
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, func(ctx context.Context, world *comm.Comm) error {
			var descriptors, mappings int
			for i := range 1000 {
				c, err := world.Dup(ctx)
				if err == nil {
					err = errors.Join(consistsOf(ctx, c, world, 0, 1), c.Close())
				}
				if err != nil {
					return err
				}
				if i == 0 {
					descriptors, mappings = held()
				}
			}
			const forNotices = 2 // a long wait may open a line each way
			if d, m := held(); d > descriptors+forNotices || m > mappings {
				return fmt.Errorf("from %d descriptors and %d mappings to %d and %d", descriptors, mappings, d, m)
			}
			return collective.Barrier(ctx, world)
		})
	})
}

// Rank 2 dies in the middle of things. Rank 0, which would decide who is left, dies at some
// point of shrinking.
func TestSurvivorsAgreeWhoeverDiesMeanwhile(t *testing.T) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		for _, delay := range []time.Duration{0, 300 * time.Microsecond, 2 * time.Millisecond, 20 * time.Millisecond} {
			t.Run(delay.String(), func(t *testing.T) {
				outcomes := ranktest.Job{Ranks: 5, Config: cfg}.Outcomes(t, func(ctx context.Context, world *comm.Comm) error {
					return outlive(ctx, world, delay)
				})
				for _, rank := range []int{1, 3, 4} {
					if o := outcomes[rank]; o.Status != 0 {
						t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
					}
				}
			})
		}
	})
}

func outlive(ctx context.Context, world *comm.Comm, delay time.Duration) (err error) {
	for c, round := world, 0; ; round++ {
		if world.Rank() == 2 && round == 3 {
			os.Exit(9)
		}
		var size int
		size, err = collective.AllreduceValue(ctx, c, 1, reduce.Sum)
		switch {
		case err == nil && size == 3:
			return consistsOf(ctx, c, world, 1, 3, 4)
		case err == nil:
			continue
		case !errors.Is(err, comm.ErrPeerLost):
			return err
		case world.Rank() == 0:
			time.AfterFunc(delay, func() { os.Exit(9) })
		}
		old := c
		if c, err = old.Shrink(ctx); err == nil {
			err = ranktest.Says(errorOf(old.Shrink(ctx)), nil, "shrunk before")
		}
		if err != nil {
			return err
		}
	}
}
