package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// onTwoRanks runs body on each transport.
func onTwoRanks(t *testing.T, body ranktest.Body) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) { ranktest.Run(t, 2, cfg, body) })
}

// letGo ends the other rank's holdBack.
func letGo(ctx context.Context, c *comm.Comm) error { return comm.Send(ctx, c, ints{}, 1-c.Rank(), 99) }

func holdBack(ctx context.Context, c *comm.Comm) error {
	_, err := comm.Recv(ctx, c, ints{}, 1-c.Rank(), 99)
	return err
}

func startSum(c *comm.Comm, x ints) (comm.Request, error) {
	p, err := collective.PlanAllreduce(c, x, x, reduce.Sum)
	if err != nil {
		return comm.Request{}, err
	}
	return p.Start()
}

// notOver returns an error if a request or an event is.
func notOver(over bool, err error) error {
	if over {
		return errors.Join(errors.New("it is over before the peer has called"), err)
	}
	return err
}

func TestStartFixesTheOrder(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) (err error) {
		var requests []comm.Request
		sums := make([]ints, 300)
		for i := range sums {
			// Each has a length of its own, so two that changed places would not match.
			sums[i] = accel.Host(stretched([]int32{int32(i + c.Rank())}, i+1))
			if i%(3+4*c.Rank()) == 2 {
				err = errors.Join(err, collective.Allreduce(ctx, c, sums[i], sums[i], reduce.Sum))
				continue
			}
			r, startErr := startSum(c, sums[i])
			requests, err = append(requests, r), errors.Join(err, startErr)
		}
		if err = errors.Join(err, comm.WaitAll(ctx, requests...)); err != nil {
			return err
		}
		for i, x := range sums {
			err = errors.Join(err, allEqual(x.Elems(), int32(2*i+1)))
		}
		return err
	})
}

func TestStartedCollectiveFinishesWhileItsCallerSleeps(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		finished := make(chan struct{})
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			const n = 2 << 20
			if c.Rank() == 1 {
				defer close(finished)
				return expect(ctx, c, reduce.Sum, n, int32(4), 7)
			}
			x := accel.Host(stretched([]int32{3}, n))
			r, err := startSum(c, x)
			<-finished
			return errors.Join(err, r.Wait(ctx), allEqual(x.Elems(), 7))
		})
	})
}

func TestRunsInFlightOutliveTheirPlan(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host([]int32{1})
		p, err := collective.PlanAllreduce(c, x, x, reduce.Sum)
		if c.Rank() == 1 {
			err = errors.Join(err, holdBack(ctx, c))
		}
		var requests [10]comm.Request
		for i := 0; i < len(requests) && err == nil; i++ {
			requests[i], err = p.Start()
		}
		err = errors.Join(err, p.Close())
		if c.Rank() == 0 {
			err = errors.Join(err, notOver(requests[0].Test()), letGo(ctx, c))
		}
		err = errors.Join(err, requests[9].Wait(ctx), holds(x, 1024))
		if over, testErr := requests[0].Test(); !over || testErr != nil {
			return fmt.Errorf("the last run is over, and the first gives %v, %w", over, testErr)
		}
		return err
	})
}

func TestPlanKeepsItsCountsAndReadsItsBuffersAnew(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		all, mine, counts := accel.Host(make([]int32, 3)), accel.Host(make([]int32, 1+c.Rank())), []int{1, 2}
		p, err := collective.PlanAllgatherv(c, all, mine, counts)
		clear(counts)
		for i := range int32(3) {
			err = errors.Join(err, accel.Fill(mine, 10*i+int32(c.Rank())), p.Run(ctx), holds(all, 10*i, 10*i+1, 10*i+1))
		}
		return err
	})
}

func TestCommunicatorsStartedInOppositeOrder(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		dup, err := c.Dup(ctx)
		comms, x, me := []*comm.Comm{c, dup}, []ints{accel.Host([]int32{1}), accel.Host([]int32{20})}, c.Rank()
		first, firstErr := startSum(comms[me], x[me])
		second, secondErr := startSum(comms[1-me], x[1-me])
		return errors.Join(err, firstErr, secondErr, comm.WaitAll(ctx, first, second), holds(x[0], 2), holds(x[1], 40))
	})
}

func TestWaitingForMessagesAndCollectivesTogether(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		x, in := accel.Host([]int32{5}), accel.Host(make([]int32, 2))
		if c.Rank() == 1 {
			return errors.Join(
				holdBack(ctx, c), comm.Send(ctx, c, accel.Host([]int32{7}), 0, 1),
				holdBack(ctx, c), collective.Allreduce(ctx, c, x, x, reduce.Sum),
				holdBack(ctx, c), collective.Allreduce(ctx, c, x, x, reduce.Sum), comm.Send(ctx, c, accel.Host([]int32{8}), 0, 2),
			)
		}
		late, lateErr := comm.StartRecv(c, in.Slice(1, 2), 1, 2)
		sum, sumErr := startSum(c, x)
		early, earlyErr := comm.StartRecv(c, in.Slice(0, 1), 1, 1)
		requests := []comm.Request{late, sum, {}, early}
		next := func(want int, status comm.Status) error {
			i, s, err := comm.WaitAny(ctx, requests)
			if i != want || s != status || requests[i] != (comm.Request{}) {
				return errors.Join(fmt.Errorf("got request %d with %+v, want %d with %+v", i, s, want, status), err)
			}
			return err
		}
		err := errors.Join(lateErr, sumErr, earlyErr,
			notOver(early.Test()), letGo(ctx, c), next(3, comm.Status{Source: 1, Tag: 1, Len: 1}),
			notOver(sum.Test()), letGo(ctx, c), next(1, comm.Status{}), holds(x, 10),
		)
		requests[1], sumErr = startSum(c, x)
		return errors.Join(err, sumErr, letGo(ctx, c), comm.WaitAll(ctx, requests...), holds(x, 20), holds(in, 7, 8))
	})
}

func TestPollingAloneFinishesARequest(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host([]int32{3})
		r, err := startSum(c, x)
		for over := false; !over && err == nil && ctx.Err() == nil; over, err = r.Test() {
			time.Sleep(time.Millisecond)
		}
		return errors.Join(err, holds(x, 6))
	})
}

func TestCancellingAWaitEndsTheCollective(t *testing.T) {
	for name, wait := range map[string]func(context.Context, comm.Request) error{
		"Wait":    func(ctx context.Context, r comm.Request) error { return r.Wait(ctx) },
		"WaitAll": func(ctx context.Context, r comm.Request) error { return comm.WaitAll(ctx, comm.Request{}, r) },
		"WaitAny": func(ctx context.Context, r comm.Request) error {
			_, _, err := comm.WaitAny(ctx, []comm.Request{{}, r})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
				x := accel.Host([]int32{1})
				earlier, earlierErr := startSum(c, x)
				if err := errors.Join(earlierErr, earlier.Wait(ctx)); err != nil || c.Rank() == 1 {
					return errors.Join(err, letGo(ctx, c), ranktest.Says(holdBack(ctx, c), context.DeadlineExceeded, "rank 0"))
				}
				err := holdBack(ctx, c)
				first, firstErr := startSum(c, x)
				second, secondErr := startSum(c, x)
				brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
				defer cancel()
				return errors.Join(err, firstErr, secondErr,
					ranktest.Says(wait(brief, first), context.DeadlineExceeded, "allreduce #2"),
					ranktest.Says(first.Wait(ctx), context.DeadlineExceeded, "allreduce #2"),
					ranktest.Says(second.Wait(ctx), context.DeadlineExceeded, "allreduce #3"),
					wait(brief, earlier),
				)
			})
		})
	}
}

func TestClosingTheCommunicatorEndsRunsInFlight(t *testing.T) {
	onTwoRanks(t, func(ctx context.Context, c *comm.Comm) error {
		dup, err := c.Dup(ctx)
		if err != nil {
			return err
		}
		if c.Rank() == 1 {
			return errors.Join(holdBack(ctx, c), ranktest.Says(collective.Barrier(ctx, dup), comm.ErrPeerLost, "rank 0"), letGo(ctx, c))
		}
		p, err := collective.PlanBarrier(dup)
		first, firstErr := p.Start()
		second, secondErr := p.Start()
		err = errors.Join(err, firstErr, secondErr, dup.Close())
		_, late := p.Start()
		for _, closed := range []error{first.Wait(ctx), second.Wait(ctx), late, p.Run(ctx)} {
			err = errors.Join(err, ranktest.Says(closed, comm.ErrClosed, "barrier"))
		}
		return errors.Join(err, letGo(ctx, c), holdBack(ctx, c))
	})
}

func TestPlansThatCannotRun(t *testing.T) {
	refusedOnRankOne(t, func(ctx context.Context, c *comm.Comm, x ints) error {
		shared, allocErr := comm.Alloc[int32](c, x.Len())
		freed, freedErr := collective.PlanAllreduce(c, x, shared, reduce.Sum)
		closed, closedErr := collective.PlanBcast(c, x, 0)
		good, goodErr := collective.PlanBarrier(c)
		var noContext context.Context
		err := errors.Join(allocErr, freedErr, closedErr, goodErr, shared.Free(), closed.Close(),
			ranktest.Says(good.Run(noContext), nil, "context"), ranktest.Says(good.Enqueue(nil), nil, "stream is nil"))
		for p, says := range map[*collective.Plan]string{nil: "Plan function", new(collective.Plan): "Plan function", freed: "freed", closed: "closed"} {
			r, startErr := p.Start()
			err = errors.Join(err, ranktest.Says(p.Run(ctx), nil, says), ranktest.Says(startErr, nil, says),
				ranktest.Says(p.Enqueue(nil), nil), r.Wait(ctx), p.Close())
		}
		return err
	})
}
