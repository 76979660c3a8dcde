package comm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// messageCall is a way for rank 0 to send src to rank 1, to receive into dst from it, or both. It returns
// the error of each half.
type messageCall struct {
	name            string
	sends, receives bool
	call            func(ctx context.Context, c *comm.Comm, dst, src accel.Buffer[byte]) (sendErr, recvErr error)
}

var messageCalls = []messageCall{
	{"Send", true, false, func(ctx context.Context, c *comm.Comm, _, src accel.Buffer[byte]) (_, _ error) {
		return comm.Send(ctx, c, src, 1, 0), nil
	}},
	{"Recv", false, true, func(ctx context.Context, c *comm.Comm, dst, _ accel.Buffer[byte]) (_, _ error) {
		return nil, errorOf(comm.Recv(ctx, c, dst, comm.AnySource, 0))
	}},
	{"Sendrecv", true, true, func(ctx context.Context, c *comm.Comm, dst, src accel.Buffer[byte]) (_, _ error) {
		_, err := comm.Sendrecv(ctx, c, dst, 1, 0, src, 1, 0)
		switch e, ok := errors.AsType[*comm.Error](err); {
		case ok && e.Op == "send":
			return err, nil
		case ok && e.Op == "recv":
			return nil, err
		}
		return err, err
	}},
	{"Wait", true, true, afterStarts(func(ctx context.Context, send, recv comm.Request) error {
		return errors.Join(send.Wait(ctx), recv.Wait(ctx))
	})},
	{"WaitAll", true, true, afterStarts(func(ctx context.Context, send, recv comm.Request) error {
		return comm.WaitAll(ctx, send, recv)
	})},
	{"WaitAny", true, true, afterStarts(func(ctx context.Context, send, recv comm.Request) error {
		requests := []comm.Request{send, recv}
		_, _, first := comm.WaitAny(ctx, requests)
		_, _, second := comm.WaitAny(ctx, requests)
		return errors.Join(first, second)
	})},
}

// afterStarts returns a call that starts both halves, and has wait end them.
func afterStarts(wait func(ctx context.Context, send, recv comm.Request) error) func(context.Context, *comm.Comm, accel.Buffer[byte], accel.Buffer[byte]) (_, _ error) {
	return func(ctx context.Context, c *comm.Comm, dst, src accel.Buffer[byte]) (_, _ error) {
		send, sendErr := comm.StartSend(c, src, 1, 0)
		recv, recvErr := comm.StartRecv(c, dst, 1, 0)
		if sendErr != nil || recvErr != nil {
			return sendErr, recvErr
		}
		err := wait(ctx, send, recv)
		sendOver, sendErr := send.Test()
		recvOver, recvErr := recv.Test()
		if !sendOver || !recvOver || (err == nil) != (sendErr == nil && recvErr == nil) {
			return fmt.Errorf("the wait returned %q, and the send is over: %t, and the receive: %t", fmt.Sprint(err), sendOver, recvOver), nil
		}
		return sendErr, recvErr
	}
}

// exchange is a message in each direction, between buffers in one kind of memory.
type exchange struct {
	pair
	contents [2][]byte // by the rank that sends them
	blank    accel.Buffer[byte]
	dst, src [2]ranktest.Operand
}

func newExchange(p pair, memory ranktest.Memory, where ranktest.Place, size int) *exchange {
	x := &exchange{pair: p, blank: accel.Host(make([]byte, size))}
	for rank := range p.ranks {
		x.contents[rank] = noise(uint64(rank), size)
		x.dst[rank], x.src[rank] = p.operand(rank, memory, where, x.blank.Elems()), p.operand(rank, memory, where, x.contents[rank])
		p.t.Cleanup(func() { p.check(x.dst[rank].Free(), x.src[rank].Free()) })
	}
	return x
}

// startPeer starts rank 1's side of a call.
func (x *exchange) startPeer(m messageCall) (send, recv comm.Request) {
	if m.receives {
		send = x.started(comm.StartSend(x.ranks[1], x.src[1].Buffer, 0, 0))
	}
	if m.sends {
		recv = x.started(comm.StartRecv(x.ranks[1], x.dst[1].Buffer, 0, 0))
	}
	return send, recv
}

// undone reports whether a half of a call has been given up. Any other error fails the test.
func (x *exchange) undone(ctx context.Context, err error) bool {
	x.t.Helper()
	if err != nil && (!errors.Is(err, ctx.Err()) || errors.Is(err, comm.ErrBroken)) {
		x.t.Fatalf("the error is %q, want none or only that of the context", err)
	}
	return err != nil
}

// The points at which a context can end, other than after some steps of the peer.
const (
	beforeThePeerBegins = -2 // and after the call has parked
	beforeTheCall       = -1 // and after the peer has begun
)

// endAt makes a call whose context ends at some point. It checks that each message is whole or as if never
// begun, and returns how many were undone, and whether the call was over before its context.
func (x *exchange) endAt(m messageCall, point int) (undone int, early bool) {
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	var sendErr, recvErr error
	var send, recv comm.Request
	over := make(chan struct{})
	call := func() {
		defer close(over)
		sendErr, recvErr = m.call(ctx, x.ranks[0], x.dst[0].Buffer, x.src[0].Buffer)
	}
	switch point {
	case beforeThePeerBegins:
		go call()
		x.until("the call to park", func() bool { return isReady(over) || x.counts(0).Parked == 1 })
		cancel()
		<-over
		send, recv = x.startPeer(m)
	case beforeTheCall:
		send, recv = x.startPeer(m)
		cancel()
		call()
	default:
		requests := x.counts(0).Requests
		go call()
		x.until("the call to begin", func() bool { return isReady(over) || x.counts(0).Requests > requests })
		send, recv = x.startPeer(m)
		for range point {
			x.check(errorOf(send.Test()), errorOf(recv.Test()))
		}
		early = isReady(over)
		cancel()
		<-over
	}

	want := [2][]byte{x.contents[1], x.contents[0]}
	if x.undone(ctx, sendErr) {
		undone++
		want[1] = []byte{0xff} // the peer's receive must take this later message
		x.check(comm.Send(x.ctx, x.ranks[0], accel.Host(want[1]), 1, 0))
	}
	if x.undone(ctx, recvErr) {
		undone++
		x.check(x.dst[0].Holds(nil, nil), errorOf(comm.Recv(x.ctx, x.ranks[0], x.dst[0].Buffer, 1, 0)))
	}
	x.check(comm.WaitAll(x.ctx, send, recv))
	for rank, received := range []bool{m.receives, m.sends} {
		if received {
			x.check(x.dst[rank].Holds(nil, want[rank]), accel.Copy(x.dst[rank].Buffer, x.blank))
		}
	}
	x.checkHealthy()
	return undone, early
}

func isReady(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Package p2p cancels a request at each of its steps. Here the peer takes four times as many each time.
func TestAMessageWhoseContextEndsIsWholeOrAsIfNeverBegun(t *testing.T) {
	const maxSteps = 16
	onEachDevicePair(t, func(p pair, memory ranktest.Memory) {
		for _, where := range []ranktest.Place{ranktest.InSlice, ranktest.InShared, ranktest.InDevice} {
			// An eager message that can be lent, and one of two pieces.
			for _, size := range []int{20 << 10, 1<<20 + 1000} {
				x := newExchange(p, memory, where, size)
				for _, m := range messageCalls {
					p.run(fmt.Sprintf("%s of %d bytes in %s memory", m.name, size, where), func(p pair) {
						x := *x
						x.pair = p
						if undone, _ := x.endAt(m, beforeThePeerBegins); undone == 0 && (m.receives || size > overEager) {
							p.t.Error("the call has succeeded without its peer")
						}
						x.endAt(m, beforeTheCall)
						for steps, early := 0, false; steps <= maxSteps && !early; steps = max(1, 4*steps) {
							_, early = x.endAt(m, steps)
						}
					})
				}
			}
		}
	})
}

func TestAMessageThatHasBeenMatchedIsCompletedAfterItsDeadline(t *testing.T) {
	onEachPair(t, func(p pair) {
		late, cancel := context.WithDeadline(p.ctx, time.Time{})
		defer cancel()
		x := newExchange(p, ranktest.Memory{}, ranktest.InSlice, 3<<20)

		recv := p.started(comm.StartRecv(p.ranks[1], x.dst[1].Buffer, 0, 0))
		p.check(comm.Send(late, p.ranks[0], x.src[0].Buffer, 1, 0), recv.Wait(p.ctx), x.dst[1].Holds(nil, x.contents[0]))

		send := p.started(comm.StartSend(p.ranks[1], x.src[1].Buffer, 0, 0))
		p.check(errorOf(comm.Probe[byte](p.ctx, p.ranks[0], 1, 0)), errorOf(comm.Recv(late, p.ranks[0], x.dst[0].Buffer, 1, 0)))
		p.check(x.dst[0].Holds(nil, x.contents[1]), send.Wait(p.ctx))
		p.checkHealthy()
	})
}

func TestAProbeWhoseContextEndsLosesNothing(t *testing.T) {
	onEachPair(t, func(p pair) {
		ctx, cancel := context.WithCancel(p.ctx)
		probed := resultOf(func() error { return errorOf(comm.Probe[int](ctx, p.ranks[0], 1, 0)) })
		p.untilParked(0, 1)
		cancel()
		p.check(ranktest.Says(<-probed, context.Canceled, "probe on world"), comm.Send(p.ctx, p.ranks[1], one(7), 0, 0))
		// A message that is there needs no wait, and so is found with any context.
		p.check(errorOf(comm.Probe[int](p.ctx, p.ranks[0], 1, 0)), errorOf(comm.Probe[int](ctx, p.ranks[0], 1, 0)))
		p.check(receives(ctx, p.ranks[0], 1, 0, 7))
		p.checkHealthy()
	})
}

func TestSendrecvSaysWhichHalfItHasGivenUp(t *testing.T) {
	onEachPair(t, func(p pair) {
		c, peer, long := p.ranks[0], p.ranks[1], accel.Host(make([]int, overEager))
		sendrecv := func(src accel.Buffer[int]) error {
			return errorOf(comm.Sendrecv(cancelledContext(p.ctx), c, one(0), 1, 0, src, 1, 0))
		}
		arrive := func(src accel.Buffer[int]) {
			p.check(comm.Send(p.ctx, peer, src, 0, 0), errorOf(comm.Probe[int](p.ctx, c, 1, 0)))
		}
		givenUp := func(err error, op string) {
			p.t.Helper()
			if e, ok := errors.AsType[*comm.Error](err); !ok || e.Op != op || !errors.Is(e, context.Canceled) {
				p.t.Errorf("the error is %v, want the context's for %s", err, op)
			}
		}
		givenUp(sendrecv(long), "sendrecv")
		givenUp(sendrecv(one(7)), "recv")
		p.check(receives(p.ctx, peer, 0, 0, 7))
		arrive(one(8))
		givenUp(sendrecv(long), "send")

		// An error of the receive must not hide that the send has been undone.
		arrive(long.Slice(0, 2))
		err := sendrecv(long)
		givenUp(err, "send")
		p.check(ranktest.Says(err, comm.ErrTruncated))
		p.checkHealthy()
	})
}
