package comm_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

const (
	// pairLimit turns a wait that never ends into a failure.
	pairLimit = time.Minute
	// overEager is the size of a message whose send waits for its receive.
	overEager = 300 << 10
)

// pair is both ranks of a communicator. The test's goroutine makes the calls of both, and so fixes their order.
type pair struct {
	t     *testing.T
	ctx   context.Context
	ranks [2]*comm.Comm
}

// newPair starts a job of two ranks, and makes their link. The test's cleanup closes them.
func newPair(t *testing.T, cfg comm.Config) pair {
	ctx, cancel := context.WithTimeout(t.Context(), pairLimit)
	p, joined, ended := pair{t: t, ctx: ctx}, make(chan *comm.Comm), make(chan struct{})
	go func() {
		defer close(ended)
		ranktest.Run(t, 2, cfg, func(_ context.Context, c *comm.Comm) error {
			joined <- c
			<-t.Context().Done()
			return nil
		})
	}()
	t.Cleanup(func() {
		cancel()
		<-ended
	})
	for range p.ranks {
		select {
		case c := <-joined:
			p.ranks[c.Rank()] = c
		case <-ended:
			t.FailNow()
		}
	}
	p.checkHealthy()
	return p
}

// onEachPair runs a subtest with a pair on each transport.
func onEachPair(t *testing.T, test func(p pair)) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) { test(newPair(t, cfg)) })
}

// run runs a subtest on the same ranks.
func (p pair) run(name string, test func(p pair)) {
	p.t.Run(name, func(t *testing.T) { test(pair{t, p.ctx, p.ranks}) })
}

func (p pair) check(errs ...error) {
	p.t.Helper()
	if err := errors.Join(errs...); err != nil {
		p.t.Fatal(err)
	}
}

// onBoth runs body on both ranks at the same time.
func (p pair) onBoth(body ranktest.Body) {
	p.t.Helper()
	var errs [2]error
	var calls sync.WaitGroup
	for rank, c := range p.ranks {
		calls.Go(func() { errs[rank] = body(p.ctx, c) })
	}
	calls.Wait()
	p.check(errs[:]...)
}

// reversed returns a new communicator in which the two ranks have each other's numbers.
func (p pair) reversed() pair {
	p.t.Helper()
	child := p
	p.onBoth(func(ctx context.Context, c *comm.Comm) (err error) {
		child.ranks[1-c.Rank()], err = c.Split(ctx, 0, -c.Rank())
		return err
	})
	return child
}

// checkHealthy checks that the communicator is not broken, and that no message has been left in it.
func (p pair) checkHealthy() {
	p.t.Helper()
	const tag = 1 << 30
	p.onBoth(func(ctx context.Context, c *comm.Comm) error {
		peer := 1 - c.Rank()
		status, err := comm.Sendrecv(ctx, c, one(0), peer, comm.AnyTag, one(0), peer, tag)
		if err == nil && status.Tag != tag {
			err = errors.New("a message has been left behind")
		}
		return errors.Join(err, c.Err())
	})
}

// until returns once a condition holds.
func (p pair) until(what string, condition func() bool) {
	p.t.Helper()
	for tries := 1; !condition(); tries++ {
		if p.ctx.Err() != nil {
			p.t.Fatalf("still waiting for %s", what)
		}
		runtime.Gosched()
		if tries%64 == 0 {
			time.Sleep(20 * time.Microsecond)
		}
	}
}

// started returns a request whose start must have succeeded.
func (p pair) started(r comm.Request, err error) comm.Request {
	p.t.Helper()
	p.check(err)
	return r
}

func (p pair) startBarrier(rank int) comm.Request {
	p.t.Helper()
	plan, err := collective.PlanBarrier(p.ranks[rank])
	p.check(err)
	return p.started(plan.Start())
}

func (p pair) endpoint(rank int) *p2p.Endpoint {
	return opaque.Unwrap(p.ranks[rank]).Env().Endpoint
}

func (p pair) counts(rank int) p2p.Counts { return p.endpoint(rank).Counts() }

// untilParked returns once this many goroutines of a rank have parked.
func (p pair) untilParked(rank, goroutines int) {
	p.t.Helper()
	p.until("the waiters to park", func() bool { return p.counts(rank).Parked == goroutines })
}

// onEachDevicePair runs a subtest with a pair on each transport, and with one device of each back end.
func onEachDevicePair(t *testing.T, test func(p pair, memory ranktest.Memory)) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEachPair(t, func(p pair) {
			d, err := open(0)
			p.check(err)
			p.t.Cleanup(func() { p.check(d.Close()) })
			test(p, ranktest.Memory{Device: d})
		})
	})
}

// operand returns a buffer of a rank that holds contents.
func (p pair) operand(rank int, memory ranktest.Memory, where ranktest.Place, contents []byte) ranktest.Operand {
	p.t.Helper()
	o, err := memory.Operand(p.ctx, p.ranks[rank], where, 8, contents)
	p.check(err)
	return o
}

// resultOf calls f on another goroutine, and returns the channel for its error.
func resultOf(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

func cancelledContext(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx
}
