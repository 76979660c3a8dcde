package comm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// giveUpAfter turns a wait that learns nothing into a failure.
const giveUpAfter = time.Minute

// inEveryWait runs a subtest for each way to wait. They mostly sleep, so they all run at once.
func inEveryWait(t *testing.T, test func(t *testing.T, w ranktest.Wait)) {
	var subtests sync.WaitGroup
	for _, w := range ranktest.Waits {
		subtests.Go(func() { t.Run(w.Name, func(t *testing.T) { test(t, w) }) })
	}
	subtests.Wait()
}

func expectCleanExits(t *testing.T, outcomes []ranktest.Outcome) {
	t.Helper()
	for rank, o := range outcomes {
		if o.Status != 0 {
			t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
		}
	}
}

// learnOfDeath has rank 1 wait for a rank that dies. The third rank must hear the cause from it.
func learnOfDeath(ctx context.Context, c *comm.Comm, w ranktest.Wait, dead int, words string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
	defer cancel()
	if c.Rank() == 1 {
		err = w.For(ctx, c, dead)
	} else {
		err = w.Assist(ctx, c, 1)
	}
	if cause, ok := errors.AsType[*comm.Error](err); !ok || cause.Rank != dead {
		return fmt.Errorf("the error %w is not about rank %d", err, dead)
	}
	return errors.Join(ranktest.Says(err, comm.ErrPeerLost, words), ranktest.Says(c.Err(), comm.ErrBroken, words))
}

func TestEveryWaitAndPollLearnsOfADeath(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		inEveryWait(t, func(t *testing.T, w ranktest.Wait) {
			expectCleanExits(t, ranktest.Job{Ranks: 3, Config: cfg}.Outcomes(t, func(ctx context.Context, world *comm.Comm) error {
				c, err := world.Split(ctx, 0, -world.Rank())
				switch {
				case err != nil:
					return err
				case c.Rank() == 0: // it outlives the Split of the others, and has a link to each
					if err := errors.Join(receives(ctx, c, 1, 1, 0), receives(ctx, c, 2, 1, 0)); err != nil {
						return err
					}
					os.Exit(0)
				}
				return errors.Join(comm.Send(ctx, c, one(0), 0, 1), learnOfDeath(ctx, c, w, 0, "rank 0 (world rank 2) has exited without Close"))
			}))
		})
	})
}

func TestEveryWaitAndPollLearnsOfADeathWithoutALink(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		inEveryWait(t, func(t *testing.T, w ranktest.Wait) {
			ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 2 {
					commtest.Kill(c)
				}
				return learnOfDeath(ctx, c, w, 2, "rank 2 has exited without Close")
			})
		})
	})
}

// Neither rank 0 nor the witnesses of rank 1, which are ranks 2 to 4, have a link to rank 1.
func TestWitnessesTellADeathFromAClose(t *testing.T) {
	t.Parallel()
	for _, words := range []string{"has closed", "has exited without Close"} {
		t.Run(words, func(t *testing.T) {
			job := ranktest.Job{Ranks: 6, Config: comm.Config{Transport: "tcp"}}
			expectCleanExits(t, job.Outcomes(t, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 1 {
					return sendPIDAndGo(ctx, c, 5, words == "has closed")
				}
				return ranktest.Says(learnOfRankOne(ctx, c), comm.ErrPeerLost, "rank 1 "+words)
			}))
		})
	}
}

// sendPIDAndGo tells a rank which process this is, and then closes or exits.
func sendPIDAndGo(ctx context.Context, c *comm.Comm, to int, closes bool) error {
	err := comm.Send(ctx, c, one(os.Getpid()), to, 0)
	if err == nil && !closes {
		os.Exit(0)
	}
	return err
}

// learnOfRankOne has rank 0 receive from rank 1 once rank 5 has seen that process end. The others wait for rank 0.
func learnOfRankOne(ctx context.Context, c *comm.Comm) error {
	switch c.Rank() {
	case 0:
		return errors.Join(receives(ctx, c, 5, 0, 0), receives(ctx, c, 1, 0, 0))
	case 5:
		pid := one(0)
		if _, err := comm.Recv(ctx, c, pid, 1, 0); err != nil {
			return err
		}
		for exists(pid.Elems()[0]) && ctx.Err() == nil {
			time.Sleep(time.Millisecond)
		}
		if err := comm.Send(ctx, c, one(0), 0, 0); err != nil {
			return err
		}
	}
	return receives(ctx, c, 0, 0, 0)
}

func exists(pid int) bool { return pid > 0 && syscall.Kill(pid, 0) == nil }

func TestEveryWaitNamesARankThatHasClosed(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		inEveryWait(t, func(t *testing.T, w ranktest.Wait) {
			closed := make(chan struct{})
			ranktest.Run(t, 2, cfg, func(ctx context.Context, world *comm.Comm) error {
				c, err := world.Split(ctx, 0, -world.Rank())
				if err != nil || c.Rank() == 0 {
					defer close(closed)
					return errors.Join(err, world.Close())
				}
				<-closed
				if strings.HasPrefix(w.Name, "TryProbe") { // it asks only what is there
					ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
					defer cancel()
					return errors.Join(ranktest.Says(w.For(ctx, c, 0), context.DeadlineExceeded), c.Err())
				}
				ctx, cancel := context.WithTimeout(ctx, giveUpAfter)
				defer cancel()
				return ranktest.Says(w.For(ctx, c, 0), comm.ErrPeerLost, "rank 0 (world rank 1) has closed")
			})
		})
	})
}

func TestARankOutOfDescriptorsNamesTheLimitAndNoPeer(t *testing.T) {
	t.Parallel()
	ranktest.Job{Ranks: 2, Config: comm.Config{Transport: "tcp"}}.Spawn(t, func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 0 {
			// The standard streams take all three, so it does not help if Init's goroutines still close others.
			restore := limitstest.Lower(t, syscall.RLIMIT_NOFILE, 3)
			for _, err := range []error{comm.Send(ctx, world, one(0), 1, 0), errorOf(world.Shrink(ctx))} {
				if errors.Is(err, comm.ErrPeerLost) {
					return fmt.Errorf("a living rank is blamed: %w", err)
				}
				if err := ranktest.Says(err, syscall.EMFILE, "cannot connect to rank 1", "3 open files (ulimit -n)"); err != nil {
					return err
				}
			}
			restore()
		}
		rest, err := world.Shrink(ctx)
		if err != nil {
			return err
		}
		return consistsOf(ctx, rest, world, 0, 1)
	})
}
