package ranktest

import (
	"context"
	"errors"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
)

// Wait is a way in which a program waits or polls for a rank that takes no part.
type Wait struct {
	Name string
	// For returns the first error that is not that of a deadline of its own.
	For func(ctx context.Context, c *comm.Comm, peer int) error
	// Busy says that the other ranks keep sending meanwhile. See Assist.
	Busy bool
}

// Waits are all the ways to wait or poll for messages.
var Waits = []Wait{
	{Name: "Recv", For: receive},
	{Name: "Recv with short deadlines", For: briefly(receive)},
	{Name: "Recv from any source", For: fromAny(receive)},
	{Name: "Recv from any source with short deadlines", For: briefly(fromAny(receive))},
	{Name: "Recv from any source in a busy master", For: repeatedly(fromAny(receive)), Busy: true},
	{Name: "Probe", For: probe},
	{Name: "TryProbe", For: repeatedly(tryProbe)},
	{Name: "TryProbe of any source", For: repeatedly(fromAny(tryProbe))},
	{Name: "Test", For: afterStart(test)},
	{Name: "Done", For: afterStart(selectOnDone)},
	{Name: "WaitAny", For: afterStart(waitAny)},
	{Name: "Send", For: sendOf(1 << 20)},
	{Name: "Send of short messages", For: repeatedly(sendOf(32 << 10))},
}

// Assist is the part of a third rank while another waits. It returns once c is broken or the waiter has closed
// it, and does nothing that would show the death of any other rank.
func (w Wait) Assist(ctx context.Context, c *comm.Comm, waiter int) error {
	if w.Busy {
		return repeatedly(sendOf(0))(ctx, c, waiter)
	}
	return receive(ctx, c, waiter)
}

type waitFunc = func(ctx context.Context, c *comm.Comm, peer int) error

// pollGap keeps the polls of many jobs from taking all processors.
const pollGap = time.Millisecond

func repeatedly(step waitFunc) waitFunc {
	return func(ctx context.Context, c *comm.Comm, peer int) error {
		for ; ctx.Err() == nil; time.Sleep(pollGap) {
			if err := step(ctx, c, peer); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
}

func briefly(wait waitFunc) waitFunc {
	return repeatedly(func(ctx context.Context, c *comm.Comm, peer int) error {
		ctx, cancel := context.WithTimeout(ctx, pollGap)
		defer cancel()
		if err := wait(ctx, c, peer); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		return nil
	})
}

func fromAny(wait waitFunc) waitFunc {
	return func(ctx context.Context, c *comm.Comm, _ int) error { return wait(ctx, c, comm.AnySource) }
}

func receive(ctx context.Context, c *comm.Comm, peer int) error {
	_, err := comm.Recv(ctx, c, accel.Buffer[byte]{}, peer, 0)
	return err
}

func probe(ctx context.Context, c *comm.Comm, peer int) error {
	_, err := comm.Probe[byte](ctx, c, peer, 0)
	return err
}

func tryProbe(_ context.Context, c *comm.Comm, peer int) error {
	_, _, err := comm.TryProbe[byte](c, peer, 0)
	return err
}

func sendOf(size int) waitFunc {
	return func(ctx context.Context, c *comm.Comm, peer int) error {
		return comm.Send(ctx, c, accel.Host(make([]byte, size)), peer, 0)
	}
}

// afterStart starts a receive from the peer, and waits for it.
func afterStart(wait func(context.Context, *comm.Comm, comm.Request) error) waitFunc {
	return func(ctx context.Context, c *comm.Comm, peer int) error {
		r, err := comm.StartRecv(c, accel.Buffer[byte]{}, peer, 0)
		if err != nil {
			return err
		}
		return wait(ctx, c, r)
	}
}

func test(ctx context.Context, _ *comm.Comm, r comm.Request) error {
	for ; ctx.Err() == nil; time.Sleep(pollGap) {
		if over, err := r.Test(); over {
			return err
		}
	}
	return ctx.Err()
}

func selectOnDone(ctx context.Context, _ *comm.Comm, r comm.Request) error {
	select {
	case <-r.Done():
		return r.Wait(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// waitAny also waits for a message from the rank itself, which never comes.
func waitAny(ctx context.Context, c *comm.Comm, r comm.Request) error {
	own, err := comm.StartRecv(c, accel.Buffer[byte]{}, c.Rank(), 0)
	if err == nil {
		_, _, err = comm.WaitAny(ctx, []comm.Request{own, r})
	}
	return err
}
