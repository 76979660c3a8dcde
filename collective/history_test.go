package collective_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// site returns the place of its caller, as a history gives it.
func site() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("history_test.go:", line)
}

func errOf[T any](_ T, err error) error { return err }

// latestCall returns the last call of a rank's history.
func latestCall(c *comm.Comm) string {
	h := opaque.Unwrap(c).Env().Control.History()
	calls := slices.Concat(h.Collectives, h.Messages)
	return calls[len(calls)-1].String()
}

func TestTheRecorderHasEveryFormOfCallWithItsLine(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Run(t, 2, comm.Config{}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			var errs []error
			expect := func(err error, at, want string) {
				name, rest, _ := strings.Cut(want, " ")
				if got := latestCall(c); err != nil || !strings.HasPrefix(got, name+" ") || !strings.HasSuffix(got, rest+" at "+at) {
					errs = append(errs, err, fmt.Errorf("the latest call is %q, want %q at %s", got, want, at))
				}
			}
			x, y, half := accel.Host(make([]float32, 2)), accel.Host(make([]float32, 2)), accel.Host(make([]reduce.BFloat16, 2))
			one, many, peer := x.Slice(0, 1), []accel.Buffer[float32]{x, y}, 1-c.Rank()
			expect(collective.Barrier(ctx, c), site(), "barrier #1 on world")
			expect(collective.Allreduce(ctx, c, x, x, reduce.Max), site(), "allreduce #2 on world (2 float32, Max)")
			expect(collective.Bcast(ctx, c, x, 1), site(), "bcast on world (2 float32, root 1)")
			expect(collective.Gatherv(ctx, c, y, one, []int{1, 1}, 0), site(), "gatherv on world (float32, root 0)")
			expect(collective.ReduceScatterv(ctx, c, one, y, []int{1, 1}, reduce.Sum), site(), "reducescatterv , Sum)")
			expect(errOf(collective.AllreduceValue(ctx, c, 1, reduce.Sum)), site(), "allreduce , Sum)")
			expect(collective.AllreduceMany(ctx, c, many, many, reduce.Sum), site(), "allreducemany , Sum)")
			expect(collective.AllreduceWide(ctx, c, x, half, reduce.Sum), site(), "allreducewide , Sum)")
			expect(errOf(collective.ExactSum(ctx, c, x)), site(), "exactsum on world")
			expect(errOf(collective.ExactDot(ctx, c, x, y)), site(), "exactdot on world")
			expect(errOf(collective.ScatterValues(ctx, c, []string{"a", "b"}, 0)), site(), "scattervalues on world")
			expect(errOf(c.SplitByHost(ctx)), site(), "split on world")
			expect(ranktest.Says(collective.Bcast(ctx, c, x, 5), nil), site(), "bcast on world (refused for its arguments)")

			message := func(direction string) string { return fmt.Sprintf("%s rank %d on world (tag 3)", direction, peer) }
			expect(comm.Send(ctx, c, x, peer, 3), site(), "send "+message("to"))
			expect(errOf(comm.Probe[float32](ctx, c, peer, 3)), site(), "probe "+message("from"))
			expect(errOf(comm.Recv(ctx, c, x, peer, 3)), site(), "recv "+message("from"))
			expect(errOf(comm.Sendrecv(ctx, c, x, peer, 3, y, peer, 3)), site(), "sendrecv "+message("from"))
			expect(comm.SendValue(ctx, c, "text", peer, 3), site(), "send "+message("to"))
			lastOf := func(_ string, _ comm.Status, err error) error { return err }
			expect(lastOf(comm.RecvValue[string](ctx, c, peer, 3)), site(), "recv "+message("from"))
			expect(errOf(comm.StartSend(c, x, comm.NoRank, 3)), site(), "startsend to no rank on world (tag 3)")

			g, err := grid.New(ctx, c, []int{2}, []bool{true})
			if err != nil {
				return err
			}
			halo, err := grid.NewHalo(g, accel.Host(make([]float32, 4)), []int{2}, 1)
			if err != nil {
				return err
			}
			expect(halo.Exchange(ctx), site(), "exchange ")

			s, err := d.NewStream()
			if err != nil {
				return err
			}
			onDevice, err := accel.Alloc[float32](d, 2)
			if err != nil {
				return err
			}
			expect(comm.Enqueue(s, comm.SendOp(c, x, peer, 3), comm.RecvOp(c, y, peer, 3)), site(), "transfers on world")
			errs = append(errs, s.Sync(ctx))
			for _, operand := range []accel.Buffer[float32]{x, onDevice} {
				p, err := collective.PlanAllreduce(c, operand, operand, reduce.Min)
				if err != nil {
					return err
				}
				for range 2 {
					const want = "allreduce (2 float32, Min)"
					expect(p.Run(ctx), site(), want)
					expect(errors.Join(p.Enqueue(s), s.Sync(ctx)), site(), want)
					wait := func(r comm.Request, err error) error { return errors.Join(err, comm.WaitAll(ctx, r)) }
					expect(wait(p.Start()), site(), want)
					errs = append(errs, p.Bind(ctx))
				}
				errs = append(errs, p.Close())
			}
			return errors.Join(errs...)
		}))
	})
}

// jobLog holds what all ranks of a job have logged.
type jobLog struct{ ranktest.Log }

func (l *jobLog) adjust(_ int, r *ranktest.Rank) {
	r.Logger = slog.New(slog.NewTextHandler(l, nil))
	r.Heartbeat = time.Hour // so that a rank on a busy machine has the longest time to give its history
}

// histories returns the lines that have any.
func (l *jobLog) histories() []string {
	return slices.DeleteFunc(strings.Split(l.String(), "\n"), func(line string) bool { return !strings.Contains(line, " histories=") })
}

func (l *jobLog) expectOne(t *testing.T, words ...string) {
	t.Helper()
	lines := l.histories()
	if len(lines) != 1 {
		t.Fatalf("%d lines have histories: %q", len(lines), lines)
	}
	if strings.Contains(lines[0], "no answer") {
		t.Errorf("some ranks have not waited to be asked: %s", lines[0])
	}
	for _, w := range words {
		if !strings.Contains(lines[0], w) {
			t.Errorf("%s\ndoes not say %q", lines[0], w)
		}
	}
}

func onOneAndOnSeveralHosts(t *testing.T, ranks int, test func(t *testing.T, j ranktest.Job, log *jobLog)) {
	apart := make([]string, ranks)
	for rank := range apart {
		apart[rank] = fmt.Sprint(rank / 2)
	}
	for name, hosts := range map[string][]string{"one host": nil, "several hosts": apart} {
		t.Run(name, func(t *testing.T) {
			log := new(jobLog)
			test(t, ranktest.Job{Ranks: ranks, Hosts: hosts, Adjust: log.adjust}, log)
		})
	}
}

func TestAMismatchShowsTheCallThatARankHasSkipped(t *testing.T) {
	for _, ranks := range []int{4, 18} {
		onOneAndOnSeveralHosts(t, ranks, func(t *testing.T, j ranktest.Job, log *jobLog) {
			var first, second string
			odd, failures := ranks-1, make([]error, ranks)
			j.Run(t, func(ctx context.Context, c *comm.Comm) (err error) {
				note := func(to *string, at string, result error) {
					err = result
					if c.Rank() == 0 {
						*to = at
					}
				}
				for step := 0; step < 3 && err == nil; step++ {
					if c.Rank() != odd || step != 2 {
						note(&first, site(), collective.Barrier(ctx, c))
					}
					note(&second, site(), collective.Barrier(ctx, c))
				}
				if err == nil {
					err = errOf(collective.AllreduceValue(ctx, c, 1.0, reduce.Sum))
				}
				opaque.Unwrap(c).Kill() // as a program does that exits at once
				failures[c.Rank()] = ranktest.Says(err, comm.ErrMismatch)
				return nil
			})
			if err := errors.Join(failures...); err != nil {
				t.Error(err)
			}
			// The other ranks need not be listed together, since the failure can reach one while it is still in barrier #5.
			log.expectOne(t, `msg="world is broken: rank `, "they agree up to barrier #4 on world at "+second,
				fmt.Sprintf("; rank %d then called barrier #5 on world at %s", odd, second), "allreduce #6 on world (1 float64, Sum)",
				"then called barrier #5 on world at "+first)
		})
	}
}

func TestADeadlineShowsWhatTheLateRankHasCalledInstead(t *testing.T) {
	onOneAndOnSeveralHosts(t, 6, func(t *testing.T, j ranktest.Job, log *jobLog) {
		var arrived, failed sync.WaitGroup
		arrived.Add(j.Ranks)
		failed.Add(j.Ranks - 1)
		j.Run(t, func(ctx context.Context, c *comm.Comm) error {
			err := collective.Barrier(ctx, c)
			if c.Rank() == 3 {
				err = errors.Join(err, comm.Send(ctx, c, accel.Host([]int{1}), 0, 7))
			}
			arrived.Done()
			arrived.Wait()
			if c.Rank() == 3 {
				failed.Wait()
				return err
			}
			defer failed.Done()
			ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
			defer cancel()
			return errors.Join(err, ranktest.Says(collective.Barrier(ctx, c), context.DeadlineExceeded))
		})
		log.expectOne(t, "gave up: context deadline exceeded", "they agree up to barrier #1 on world at ",
			"rank 3 then called send to rank 0 on world (tag 7) at history_test.go:", "then called barrier #2 on world at history_test.go:")
	})
}

func TestACancelledCallLogsNoHistories(t *testing.T) {
	log := new(jobLog)
	ranktest.Job{Ranks: 2, Adjust: log.adjust}.Run(t, func(ctx context.Context, c *comm.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		return ranktest.Says(collective.Barrier(ctx, c), context.Canceled)
	})
	if lines := log.histories(); len(lines) > 0 {
		t.Errorf("the log has %q", lines)
	}
}

func TestAMismatchBesideBoundPlansIsLoggedOnce(t *testing.T) {
	log := new(jobLog)
	ranktest.Job{Ranks: 2, Adjust: log.adjust}.Run(t, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]int32, 1+c.Rank()))
		good, err := collective.PlanBarrier(c)
		bad, badErr := collective.PlanAllreduce(c, x, x, reduce.Sum)
		return errors.Join(err, badErr, good.Bind(ctx), ranktest.Says(bad.Bind(ctx), comm.ErrMismatch))
	})
	log.expectOne(t, `msg="world is broken: rank 1 passed 2 elements`)
}

func TestAStallShowsThatTwoRanksCallInOppositeOrders(t *testing.T) {
	log := new(jobLog)
	ranktest.Job{Ranks: 2, Adjust: log.adjust, Config: comm.Config{Stall: 100 * time.Millisecond}}.Run(t, func(ctx context.Context, c *comm.Comm) error {
		other, err := c.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer cancel()
			for len(log.histories()) < 2 && ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
		}()
		return ranktest.Says(collective.Barrier(ctx, []*comm.Comm{c, other}[c.Rank()]), comm.ErrBroken)
	})
	if lines := log.histories(); len(lines) != 2 {
		t.Errorf("the stalls are %q", lines)
	}
	for _, line := range log.histories() {
		for _, w := range []string{"has waited 100ms", "they agree up to split #2 on world", "rank 0 then called barrier #3 on world at", "rank 1 then called barrier #1 on world/1:0 at", "[waited "} {
			if !strings.Contains(line, w) {
				t.Errorf("%s\ndoes not say %q", line, w)
			}
		}
	}
}
