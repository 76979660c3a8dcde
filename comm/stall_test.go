package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

const shortStall = 100 * time.Millisecond

// stallLog is the log of a job whose stall time is short.
type stallLog struct{ ranktest.Log }

func (l *stallLog) run(t *testing.T, ranks int, cfg comm.Config, body ranktest.Body) {
	t.Helper()
	cfg.Stall = shortStall
	ranktest.Job{Ranks: ranks, Config: cfg, Adjust: func(_ int, r *ranktest.Rank) {
		r.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}}.Run(t, body)
}

// await returns once a line of the log has the given parts in their order.
func (l *stallLog) await(parts ...string) error {
	for i, part := range parts {
		parts[i] = regexp.QuoteMeta(part)
	}
	want := regexp.MustCompile(strings.Join(parts, ".*"))
	for giveUp := time.Now().Add(giveUpAfter); !want.MatchString(l.String()); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			return fmt.Errorf("no line of the log matches %s:\n%s", want, l)
		}
	}
	return nil
}

// nextLine returns the place of the line after its call, as reports give it.
func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("stall_test.go:", line+1)
}

func TestAStalledReceiveIsReportedWithItsCallerAndTheUnmatchedMessages(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		var log stallLog
		place := make(chan string, 1)
		log.run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				err := receives(ctx, c, 1, 9, 0) // the messages before it have then arrived
				place <- nextLine()
				return errors.Join(err, errorOf(comm.Recv(ctx, c, one(0), 1, 5)))
			}
			var err error
			for _, tag := range []int{6, 7, 6, 9} {
				err = errors.Join(err, comm.Send(ctx, c, one(0), 0, tag))
			}
			err = errors.Join(err, log.await(`"recv on world (tag 5) at `+<-place+` has waited 100ms" `, `missing="rank 1" `,
				`unmatched="from rank 1 on world (tag 6, 2 messages, 16 bytes); from rank 1 on world (tag 7, 8 bytes)"`,
				`last_seen="rank 1 on `, ` is in its own code, before its first collective"`))
			return errors.Join(err, comm.Send(ctx, c, one(0), 0, 5))
		})
	})
}

// withStartedReceive starts a receive from rank 1, and waits for it.
func withStartedReceive(wait func(context.Context, comm.Request) error) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		r, err := comm.StartRecv(c, one(0), 1, 3)
		return errors.Join(err, wait(ctx, r))
	}
}

func sendToRankZero(ctx context.Context, c *comm.Comm) error { return comm.Send(ctx, c, one(0), 0, 3) }

func receiveLongMessage(ctx context.Context, c *comm.Comm) error {
	return errorOf(comm.Recv(ctx, c, accel.Host(make([]byte, 1<<20)), 0, 3))
}

// stalledCall is a wait of rank 0, what rank 1 does to end it, and what its report says.
type stalledCall struct {
	wait, release ranktest.Body
	call, missing string
}

var stalledCalls = map[string]stalledCall{
	"Send": {func(ctx context.Context, c *comm.Comm) error {
		return comm.Send(ctx, c, accel.Host(make([]byte, 1<<20)), 1, 3)
	}, receiveLongMessage, "send on world/1:0 (tag 3)", "rank 1"},
	"Probe": {func(ctx context.Context, c *comm.Comm) error {
		return errorOf(comm.Probe[int](ctx, c, comm.AnySource, comm.AnyTag))
	}, sendToRankZero, "probe on world/1:0 (any tag)", "rank 1"},
	"Wait": {withStartedReceive(func(ctx context.Context, r comm.Request) error {
		return comm.WaitAll(ctx, r, r)
	}), sendToRankZero, "recv on world/1:0 (tag 3) and 1 more", "rank 1"},
	"WaitAny": {withStartedReceive(func(ctx context.Context, r comm.Request) error {
		_, _, err := comm.WaitAny(ctx, []comm.Request{{}, r})
		return err
	}), sendToRankZero, "recv on world/1:0 (tag 3)", "rank 1"},
	"Test": {withStartedReceive(func(ctx context.Context, r comm.Request) (err error) {
		for over := false; !over && ctx.Err() == nil; time.Sleep(time.Millisecond) {
			over, err = r.Test()
		}
		return err
	}), sendToRankZero, "recv on world/1:0 (tag 3)", "rank 1"},
	"Done": {withStartedReceive(func(ctx context.Context, r comm.Request) error {
		<-r.Done()
		return r.Wait(ctx)
	}), sendToRankZero, "recv on world/1:0 (tag 3)", "rank 1"},
	"a turn": {func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(errorOf(startBarrierOn(c)), collective.Barrier(ctx, c))
	}, func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(collective.Barrier(ctx, c), collective.Barrier(ctx, c))
	}, "barrier #2 on world/1:0", "another call of this rank"},
	"Shrink": {shrinkOnce, shrinkOnce, "shrink on world/1:0", "rank 1"},
	"Close": {func(_ context.Context, c *comm.Comm) error {
		_, err := comm.StartSend(c, accel.Host(make([]byte, 1<<20)), 1, 3)
		return errors.Join(err, c.Close())
	}, receiveLongMessage, "close on world/1:0", "rank 1"},
}

func shrinkOnce(ctx context.Context, c *comm.Comm) error { return errorOf(c.Shrink(ctx)) }

func startBarrierOn(c *comm.Comm) (comm.Request, error) {
	plan, err := collective.PlanBarrier(c)
	if err != nil {
		return comm.Request{}, err
	}
	return plan.Start()
}

func TestEveryKindOfWaitIsReportedWithItsCaller(t *testing.T) {
	t.Parallel()
	for name, s := range stalledCalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log stallLog
			log.run(t, 2, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
				c, err := world.Dup(ctx)
				switch {
				case err != nil:
					return err
				case c.Rank() == 0:
					return s.wait(ctx, c)
				}
				err = log.await(`"`+s.call+" at stall_test.go:", ` has waited 100ms" rank=0 missing="`+s.missing+`"`)
				return errors.Join(err, s.release(ctx, c))
			})
		})
	}
}

const deadlockHeadline = "deadlock: ranks wait for each other in a circle"

func TestRanksThatWaitInACircleAreReportedAsADeadlock(t *testing.T) {
	t.Parallel()
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		var log stallLog
		reported, cancel := context.WithCancel(t.Context())
		searched := make(chan error)
		go func() {
			err := log.await(deadlockHeadline, `circle="0 -> 1 -> 2 -> 0"`, "world rank 0 is in recv on world (tag 1) at ",
				"; world rank 1 is in send on world (tag 2) at stall_test.go:", "; world rank 2 is in barrier #1 on world/1:0, waiting ")
			cancel()
			searched <- err
		}()
		log.run(t, 3, cfg, func(ctx context.Context, world *comm.Comm) error {
			even, err := world.Split(ctx, world.Rank()%2, 0)
			switch {
			case err != nil:
			case world.Rank() == 0:
				err = receives(reported, world, 1, 1, 0)
			case world.Rank() == 1:
				err = comm.Send(reported, world, accel.Host(make([]byte, 1<<20)), 2, 2)
			default:
				err = collective.Barrier(reported, even)
			}
			return errors.Join(ranktest.Says(err, context.Canceled), collective.Barrier(ctx, world))
		})
		if err := <-searched; err != nil {
			t.Error(err)
		}
	})
}

// Rank 1 joins the barrier only after a message that rank 0 sends when it has computed.
func TestAStartedCollectiveIsPartOfADeadlockOnlyOnceACallWaitsForIt(t *testing.T) {
	t.Parallel()
	var log stallLog
	log.run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			return errors.Join(receives(ctx, c, 0, 1, 0), collective.Barrier(ctx, c))
		}
		r, err := startBarrierOn(c)
		err = errors.Join(err, log.await("barrier #1 on world has waited"), log.await("recv on world (tag 1) at ", "has waited"))
		time.Sleep(2 * shortStall) // for the report of a deadlock, if there were one
		if strings.Contains(log.String(), deadlockHeadline) {
			err = errors.Join(err, fmt.Errorf("while rank 0 computes, the log is:\n%s", &log))
		}
		waited := make(chan error)
		go func() { waited <- r.Wait(ctx) }()
		err = errors.Join(err, log.await(deadlockHeadline, `circle="0 -> 1 -> 0"`))
		return errors.Join(err, comm.Send(ctx, c, one(0), 1, 1), <-waited)
	})
}
