package communicator

import (
	"runtime"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
)

func TestCloseWaitsForReferences(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		c := worlds[0]
		succeeds(t, c.acquire(t.Context()))
		closed := inBackground(c.Close)
		until(func() bool { return turnState(c.state.Load())&ended != 0 })
		failsWith(t, c.acquire(t.Context()), fault.ErrClosed)
		for range 100 {
			runtime.Gosched()
			succeeds(t, c.Err()) // it reads the board, which must still be mapped
		}
		if isClosed(c) {
			t.Error("Close has gone on while a call holds a reference")
		}
		c.release()
		succeeds(t, <-closed)
	})
}

func TestCloseEndsAllWaitingCalls(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		c, peer, ctx := worlds[0], worlds[1], t.Context()
		receiving := inBackground(func() error {
			_, err := c.Sendrecv(ctx, recvFrom(1, nil), sendTo(1, nil))
			return err
		})
		succeeds(t, do(ctx, peer, recvFrom(0, nil))) // so the Sendrecv has begun
		running := inBackground(func() error { return barrier(ctx, c) })
		until(func() bool { return c.Activity().Running })
		queued := inBackground(func() error { return barrier(ctx, c) })
		until(func() bool { return c.waiting.Load() == 1 })
		startedPlan := startPlan(t, newPlan(t, c, &call.Call{Kind: coll.Barrier}))
		startedRecv := start(t, c, recvFrom(1, nil))

		succeeds(t, c.Close())
		for _, err := range []error{<-receiving, <-running, <-queued, waitFor(ctx, startedPlan), waitFor(ctx, startedRecv)} {
			failsWith(t, err, fault.ErrClosed)
		}
		// The peer's first barrier may succeed, since this rank had arrived in it.
		_ = barrier(ctx, peer)
		failsSaying(t, barrier(ctx, peer), "rank 0 has closed")
	})
}

func TestEveryCallFailsAfterClose(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		c, ctx := worlds[0], t.Context()
		plan := newPlan(t, c, &call.Call{Kind: coll.Barrier})
		succeeds(t, c.Close())
		_, allocErr := c.Alloc(1)
		_, startErr := c.Start(recvFrom(1, nil))
		_, planErr := plan.Start()
		_, splitErr := c.Split(ctx, 0, 0)
		_, shrinkErr := c.Shrink(ctx)
		for _, err := range []error{barrier(ctx, c), do(ctx, c, sendTo(1, nil)), plan.Run(ctx), allocErr, startErr, planErr, splitErr, shrinkErr} {
			failsWith(t, err, fault.ErrClosed)
		}
		if err := worlds[1].Err(); err != nil || c.Cause() != nil {
			t.Errorf("closing an idle communicator has broken it: %v", err)
		}
	})
}

func TestCloseLetsAStartedSendFinish(t *testing.T) {
	worlds := onOwnHosts(t, 2)
	src, dst := make([]int64, longMessage), make([]int64, longMessage)
	src[longMessage-1] = 7
	send := start(t, worlds[0], sendTo(1, src))
	closed := inBackground(worlds[0].Close)
	until(worlds[0].closing)
	succeeds(t, do(t.Context(), worlds[1], recvFrom(0, dst)))
	succeeds(t, <-closed)
	succeeds(t, waitFor(t.Context(), send))
	if dst[longMessage-1] != 7 {
		t.Error("the message has not arrived")
	}
}

func TestClosingTheWorldClosesTheOthersAndThenTheJobOnce(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		children := split(t, worlds, reversed)
		world, child, grandchild := worlds[0], children[0], split(t, children, reversed)[0]
		job := jobOf(world)
		job.onClose = func() error {
			for _, c := range []*Comm{world, child, grandchild} {
				if !isClosed(c) {
					t.Errorf("the job is closed before %s", c.group.Name)
				}
			}
			return errFirst
		}

		succeeds(t, child.Close())
		if job.closes != 0 || grandchild.closing() || len(world.siblings.open) != 1 {
			t.Error("closing a child has closed more than that, or the world still lists it")
		}
		first, second := inBackground(world.Close), inBackground(world.Close)
		if a, b := <-first, <-second; (a == nil) == (b == nil) || job.closes != 1 {
			t.Errorf("two calls closed the job %d times, and returned %v and %v; want its error once", job.closes, a, b)
		}
		failsWith(t, barrier(t.Context(), grandchild), fault.ErrClosed)
	})
}

func TestACommunicatorThatIsMadeWhileTheWorldClosesIsClosed(t *testing.T) {
	c := onOwnHosts(t, 1)[0]
	c.siblings.takeAll()
	child, err := c.Split(t.Context(), 0, 0)
	failsWith(t, err, fault.ErrClosed)
	if child != nil {
		t.Error("Split has returned a communicator that nobody would close")
	}
}

// isClosed reports whether Close has got as far as leaving the board.
func isClosed(c *Comm) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}
