package collective_test

import (
	"context"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestARunEndsAfterItsPlanHasClosed(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x := r.filled(100, 0)
		for range 30 {
			p := r.boundSum(x, x)
			r.check(accel.FillAsync(r.s, x, 1), p.Enqueue(r.s), p.Close())
			r.finds(x, 2)
		}
	})
}

func TestFreeingABoundBufferFailsThePeersRuns(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		doomed, x := r.apart(), r.filled(100, 1)
		p := doomed.boundSum(x, x)
		r.check(p.Run(r.ctx))
		r.inTurn(0, func() { r.check(x.Free(), ranktest.Says(p.Run(r.ctx), accel.ErrFreed)) }, func() {
			r.check(blames(p.Run(r.ctx), 0))
		})
		r.check(meet(r.ctx, r.c))
	})
}

func TestClosingAGraphWaitsForNoPeer(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x := r.filled(100, 1)
		p := r.boundSum(x, x)
		g := r.capture(func() error { return p.Enqueue(r.s) })
		launchAndClose := func() { r.check(g.Launch(r.s), g.Close(), ranktest.Says(g.Launch(r.s), accel.ErrClosed)) }
		r.inTurn(0, launchAndClose, launchAndClose)
		r.finds(x, 2)
	}, driver.Capture)
}

// The peer cannot unmap this rank's memory while its own stream is held.
func TestClosingADeviceWaitsForNoHeldPeer(t *testing.T) {
	needSharedMemory(t)
	ranktest.Job{Ranks: 2, Config: comm.Config{Offload: "device"}}.Spawn(t, func(ctx context.Context, c *comm.Comm) error {
		d, err := emu.Open(0)
		r := streamRank{ctx: ctx, c: c, d: d}
		r.check(err)
		r = r.newStream()
		x := r.filled(100, 1)
		barrier, err := collective.PlanBarrier(c)
		r.check(err, r.planSum(x, x).Run(ctx))
		r.inTurn(1, func() { r.check(barrier.Enqueue(r.s)) }, func() { r.check(d.Close(), barrier.Run(ctx)) })
		if c.Rank() == 1 {
			r.check(r.s.Sync(ctx), d.Close())
		}
		return nil
	})
}
