package collective_test

import (
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// Each rank sends first, both ways round a ring, with messages that are too long to go before their receives.
func TestTransfersOfAGroupProceedTogether(t *testing.T) {
	onStreams(t, 3, func(r streamRank) {
		const n = 400_000
		me := r.c.Rank()
		left, right := (me+2)%3, (me+1)%3
		x, fromLeft, fromRight := r.filled(n, int32(me)), r.filled(n, -1), accel.Host(make([]int32, n))
		other, err := r.c.Dup(r.ctx)
		r.check(err)
		group := []comm.Transfer{
			comm.SendOp(r.c, x, right, 1), comm.SendOp(other, x, left, 1),
			comm.RecvOp(r.c, fromLeft, left, 1), comm.RecvOp(other, fromRight, comm.AnySource, comm.AnyTag),
		}
		for range 3 {
			r.check(comm.Enqueue(r.s, group...), accel.ReduceAsync(r.s, reduce.Sum, x, fromLeft, fromRight))
		}
		r.freeInTheDriver()
		r.finds(x, []int32{9, 8, 7}[me])
	})
}

func TestTransfersOfNoRankDoNothing(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		line := []int{comm.NoRank, 0, 1, comm.NoRank}
		x, fromLeft := r.filled(100, 5), r.filled(100, -1)
		r.check(comm.Enqueue(r.s, comm.SendOp(r.c, x, line[r.c.Rank()+2], 0), comm.RecvOp(r.c, fromLeft, line[r.c.Rank()], 0)))
		r.finds(fromLeft, []int32{-1, 5}[r.c.Rank()])
	})
}

func TestTransfersMatchOrdinaryMessages(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		for _, n := range streamLengths {
			x := r.filled(2*n, int32(1+r.c.Rank()))
			r.inTurn(0, func() {
				// The message fills only the first half.
				r.check(comm.Enqueue(r.s, comm.RecvOp(r.c, x, 1, 7)), comm.Enqueue(r.s, comm.SendOp(r.c, x, 1, 8)))
			}, func() {
				r.check(comm.Send(r.ctx, r.c, x.Slice(0, n), 0, 7))
				_, err := comm.Recv(r.ctx, r.c, x, 0, 8)
				r.check(err)
			})
			r.freeInTheDriver()
			r.finds(x.Slice(0, n), 2)
			r.finds(x.Slice(n, 2*n), 1)
		}
	})
}

func TestTransfersThatFail(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x, peer := r.filled(10, 1), 1-r.c.Rank()
		r.check(comm.Enqueue(r.s),
			ranktest.Says(comm.Enqueue(nil, comm.SendOp(r.c, x, peer, 0)), nil, "stream is nil"),
			ranktest.Says(comm.Enqueue(r.s, comm.Transfer{}), nil, "not one from Init"),
			ranktest.Says(comm.Enqueue(r.s, comm.SendOp(r.c, x, peer, 0), comm.SendOp(r.c, x, 2, 0)), nil, "rank 2 is not"),
			ranktest.Says(comm.Enqueue(r.s, comm.SendOp(r.c, accel.Host([]*int{nil}), peer, 0)), nil, "*int"),
			ranktest.Says(comm.Enqueue(r.s, comm.SendOp(r.c, x, peer, 0), comm.RecvOp(r.c, x.Slice(9, 10), peer, 0)), nil, "overlap"))

		short := r.newStream()
		r.check(comm.Enqueue(short.s, comm.SendOp(r.c, x.Slice(0, 6), peer, 0), comm.RecvOp(r.c, x.Slice(6, 10), peer, 0)),
			ranktest.Says(short.s.Close(), comm.ErrTruncated, "sent 6 elements"))

		doomed := r.apart()
		r.inTurn(0, func() { r.check(comm.Enqueue(doomed.s, comm.RecvOp(doomed.c, x, 1, 0))) }, func() { r.check(doomed.c.Close()) })
		if r.c.Rank() == 0 {
			r.check(ranktest.Says(doomed.s.Close(), comm.ErrPeerLost, "recv", "rank 1 has closed"))
		}
		r.finds(x, 1)
		r.stillWorks()
	})
}
