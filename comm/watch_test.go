package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// waits are the ways to wait for rank 1.
var waits = map[string]ranktest.Body{
	"barrier":    collective.Barrier,
	"receive":    func(ctx context.Context, c *comm.Comm) error { return receives(ctx, c, 1, 0, 0) },
	"any source": func(ctx context.Context, c *comm.Comm) error { return receives(ctx, c, comm.AnySource, 0, 0) },
	"probe":      func(ctx context.Context, c *comm.Comm) error { return errorOf(comm.Probe[int](ctx, c, 1, 0)) },
	"send": func(ctx context.Context, c *comm.Comm) error {
		return comm.Send(ctx, c, accel.Host(make([]byte, 1<<20)), 1, 0)
	},
	"started": func(ctx context.Context, c *comm.Comm) error {
		plan, _ := collective.PlanBarrier(c)
		r, err := plan.Start()
		return errors.Join(err, r.Wait(ctx))
	},
	"tested": func(_ context.Context, c *comm.Comm) error {
		r, err := comm.StartRecv(c, one(0), 1, 0)
		for over := false; !over && err == nil; time.Sleep(time.Millisecond) {
			over, err = r.Test()
		}
		return err
	},
}

// Rank 2 waits only for rank 0, and must still hear of rank 1.
func TestEveryWaitNamesARankThatExitsWithoutClose(t *testing.T) {
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			overEachTransport(t, func(t *testing.T, cfg comm.Config) {
				ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
					// All have a link to it by then.
					err := collective.Alltoallv(ctx, c, accel.Buffer[int]{}, accel.Buffer[int]{}, make([]int, 3), make([]int, 3))
					switch {
					case c.Rank() == 1:
						commtest.Kill(c)
					case err == nil && c.Rank() == 0:
						err = wait(ctx, c)
					case err == nil:
						err = receives(ctx, c, 0, 0, 0)
					}
					return ranktest.Says(err, comm.ErrPeerLost, "rank 1 has exited without Close")
				})
			})
		})
	}
}

func TestCloseEndsEveryWait(t *testing.T) {
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			overEachTransport(t, func(t *testing.T, cfg comm.Config) {
				closed := make(chan error)
				ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
					if c.Rank() == 1 {
						return <-closed
					}
					time.AfterFunc(10*time.Millisecond, func() { closed <- c.Close() })
					return ranktest.Says(wait(ctx, c), comm.ErrClosed)
				})
			})
		})
	}
}

// A stopped process stands for a host that has vanished: its connections stay open, and
// nothing comes of them.
func TestASilentHostIsLostAndABusyOneIsNot(t *testing.T) {
	const heartbeat = time.Second
	apart := func(rank int, cfg *ranktest.Rank) { cfg.Host = fmt.Sprint(rank) }
	job := ranktest.Job{Ranks: 3, Config: comm.Config{Heartbeat: heartbeat}, Adjust: apart}
	job.Spawn(t, func(ctx context.Context, world *comm.Comm) error {
		for end := time.Now().Add(3 * heartbeat / 2); world.Rank() == 1 && time.Now().Before(end); {
			noise(1, 1000)
		}
		pids := make([]int, 3)
		if err := collective.Allgather(ctx, world, accel.Host(pids), one(os.Getpid())); err != nil {
			return fmt.Errorf("with a rank that computes: %w", err)
		}
		if world.Rank() == 1 {
			return ranktest.Suspend()
		}
		lost := ranktest.Says(collective.Barrier(ctx, world), comm.ErrPeerLost, "rank 1 on ", "no heartbeat for 1s")
		rest, err := world.Shrink(ctx)
		if err == nil {
			err = consistsOf(ctx, rest, world, 0, 2)
		}
		if world.Rank() == 0 {
			err = errors.Join(err, syscall.Kill(pids[1], syscall.SIGCONT))
		}
		return errors.Join(lost, err)
	})
}

func TestAStallIsLoggedOnceWithWhoIsMissingAndWhere(t *testing.T) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		var log ranktest.Log
		cfg.Stall = 500 * time.Millisecond
		logged := func(_ int, cfg *ranktest.Rank) {
			cfg.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		}
		const stalled = "allreduce #2 on world (1 int, Sum) has waited 500ms"
		ranktest.Job{Ranks: 5, Config: cfg, Adjust: logged}.Run(t, func(ctx context.Context, c *comm.Comm) error {
			err := collective.Barrier(ctx, c)
			switch c.Rank() {
			case 0:
				for !strings.Contains(log.String(), stalled) && ctx.Err() == nil {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(200 * time.Millisecond) // for a second report, if there were one
				err = errors.Join(err, comm.Send(ctx, c, one(0), 3, 8))
			case 3:
				err = errors.Join(err, receives(ctx, c, 0, 8, 0))
			}
			return errors.Join(err, errorOf(collective.AllreduceValue(ctx, c, 1, reduce.Sum)))
		})
		for _, want := range []string{
			stalled, `arrived="ranks 1-2, 4"`, `missing="ranks 0, 3"`, "is in its own code, after barrier #1 on world;",
			"is in recv on world (tag 8) at message_test.go:",
		} {
			if strings.Count(log.String(), want) != 1 {
				t.Errorf("the log does not say %q once:\n%s", want, &log)
			}
		}
	})
}

func TestErrorsHoldTheirFacts(t *testing.T) {
	bothWays(t, 3, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]int, 1000-c.Rank()/2*2))
		got, ok := errors.AsType[*comm.Error](collective.Bcast(ctx, c, x, 0))
		if !ok || got.OtherRank < 0 || got.OtherRank > 1 {
			return fmt.Errorf("got the error %w", got)
		}
		want := comm.Error{Op: "bcast", Comm: "world", Seq: 1, Rank: 2, Field: "count", Value: "998", OtherRank: got.OtherRank, OtherValue: "1000", Err: got.Err}
		if *got != want {
			return fmt.Errorf("got %#v, want %#v", *got, want)
		}
		return nil
	})
}
