package comm_test

import (
	"context"
	"errors"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/transport/tcp"
)

// The receiver makes no call until Close has returned, and its socket takes only a part of the messages.
func TestCloseDeliversWhatWasSentAlthoughAnotherCommunicatorHasBroken(t *testing.T) {
	const messages, size = 8, 16 << 10
	p := newPair(t, comm.Config{Links: tcp.New(tcp.Options{SendBuffer: 1 << 20, ReceiveBuffer: 32 << 10})})
	side := p.reversed()
	side.onBoth(func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(ranktest.Says(collective.Barrier(cancelledContext(ctx), c), comm.ErrBroken), c.Close())
	})
	for i := range uint64(messages) {
		p.check(comm.Send(p.ctx, p.ranks[0], accel.Host(noise(i, size)), 1, 0))
	}
	p.check(p.ranks[0].Close())
	dst := p.operand(1, ranktest.Memory{}, ranktest.InSlice, make([]byte, size))
	for i := range uint64(messages) {
		p.check(errorOf(comm.Recv(p.ctx, p.ranks[1], dst.Buffer, 0, 0)), dst.Holds(nil, noise(i, size)))
	}
}

func TestCloseEndsPendingReceivesWithoutAnErrorAndLeavesTheirBuffersAlone(t *testing.T) {
	onEachPair(t, func(world pair) {
		p, got := world.reversed(), []int{-1, -1}
		named := p.started(comm.StartRecv(p.ranks[0], accel.Host(got[:1]), 1, 0))
		wildcard := p.started(comm.StartRecv(p.ranks[0], accel.Host(got[1:]), comm.AnySource, comm.AnyTag))
		done := named.Done()
		p.check(p.ranks[0].Close(), p.ranks[1].Err())
		if !isReady(done) || !isReady(wildcard.Done()) {
			p.t.Error("a receive has outlived Close")
		}
		p.check(comm.Send(p.ctx, p.ranks[1], one(7), 0, 0), comm.Send(p.ctx, p.ranks[1], one(7), 0, 0))
		world.checkHealthy() // its messages come after those
		p.check(ranktest.Says(named.Wait(p.ctx), comm.ErrClosed, "recv"), ranktest.Says(wildcard.Wait(p.ctx), comm.ErrClosed, "recv"))
		if got[0] != -1 || got[1] != -1 {
			p.t.Errorf("after Close, the buffers hold %v", got)
		}
	})
}

func TestCloseSaysThatTheReceiverOfAStartedSendHasClosed(t *testing.T) {
	onEachPair(t, func(p pair) {
		p.started(comm.StartSend(p.ranks[0], accel.Host(make([]byte, overEager)), 1, 0))
		p.check(errorOf(comm.Probe[byte](p.ctx, p.ranks[1], 0, 0)), p.ranks[1].Close())
		p.check(ranktest.Says(p.ranks[0].Close(), comm.ErrPeerLost, "close on world", "1 of the sends that were started to rank 1"))
	})
}
