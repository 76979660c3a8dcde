package comm_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// Rank 0 frees its buffer and allocates another, which could take the same memory, before rank 1 begins.
func TestFreeOfABufferThatARequestOwnsTakesEffectAfterTheRequest(t *testing.T) {
	type starter func(c *comm.Comm, x accel.Buffer[byte]) (comm.Request, error)
	send := func(c *comm.Comm, x accel.Buffer[byte]) (comm.Request, error) {
		return comm.StartSend(c, x, 1-c.Rank(), 0)
	}
	recv := func(c *comm.Comm, x accel.Buffer[byte]) (comm.Request, error) {
		return comm.StartRecv(c, x, 1-c.Rank(), 0)
	}
	allreduce := func(c *comm.Comm, x accel.Buffer[byte]) (comm.Request, error) {
		plan, err := collective.PlanAllreduce(c, x, x, reduce.BitOr)
		if err != nil {
			return comm.Request{}, err
		}
		return plan.Start()
	}
	contents, other, zeros := noise(1, overEager), noise(2, overEager), make([]byte, overEager)
	onEachDevicePair(t, func(p pair, memory ranktest.Memory) {
		for _, where := range []ranktest.Place{ranktest.InShared, ranktest.InDevice, ranktest.InPinned} {
			for _, c := range []struct {
				name         string
				mine, theirs starter
				want         []byte // in rank 1's buffer
			}{{"send", send, recv, contents}, {"receive", recv, send, zeros}, {"allreduce", allreduce, allreduce, contents}} {
				p.run(fmt.Sprintf("%s in %s memory", c.name, where), func(p pair) {
					x, y := p.operand(0, memory, where, contents), p.operand(1, memory, where, zeros)
					r := p.started(c.mine(p.ranks[0], x.Buffer))
					p.check(x.Free(), ranktest.Says(errorOf(send(p.ranks[0], x.Buffer)), accel.ErrFreed))
					next := p.operand(0, memory, where, other)
					p.check(comm.WaitAll(p.ctx, r, p.started(c.theirs(p.ranks[1], y.Buffer))))
					p.check(y.Holds(nil, c.want), next.Holds(nil, nil), y.Free(), next.Free())
				})
			}
		}
	})
}

// Going through the link gives the same bytes, so only the receiver's count tells the two apart.
func TestAMessageFromAllocToANeighbourIsCopiedOnceUnlessItIsExchanged(t *testing.T) {
	needLinux(t)
	p := newPair(t, comm.Config{Transport: "shm"}).reversed()
	for _, size := range []int{256 << 10, 3 << 20} {
		for _, where := range ranktest.HostPlaces {
			for _, exchanged := range []bool{false, true} {
				x := newExchange(p, ranktest.Memory{}, where, size)
				before := [2]int64{p.counts(0).Borrowed, p.counts(1).Borrowed}
				p.onBoth(func(ctx context.Context, c *comm.Comm) (err error) {
					rank, peer := c.Rank(), 1-c.Rank()
					dst, src := x.dst[rank].Buffer, x.src[rank].Buffer
					for sender := range 2 {
						switch {
						case exchanged:
							_, failure := comm.Sendrecv(ctx, c, dst, peer, 0, src, peer, 0)
							err = errors.Join(err, failure)
						case rank == sender:
							err = errors.Join(err, comm.Send(ctx, c, src, peer, 0))
						default:
							_, failure := comm.Recv(ctx, c, dst, peer, 0)
							err = errors.Join(err, failure)
						}
					}
					return errors.Join(err, x.dst[rank].Holds(nil, x.contents[peer]))
				})
				want := int64(0)
				if where == ranktest.InShared && !exchanged {
					want = int64(size)
				}
				for rank := range p.ranks {
					if direct := p.counts(rank).Borrowed - before[rank]; direct != want {
						t.Errorf("rank %d has copied %d of %d bytes straight from %s memory, want %d", rank, direct, size, where, want)
					}
				}
			}
		}
	}
}
