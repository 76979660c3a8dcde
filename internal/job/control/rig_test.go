package control

import (
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/controltest"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

// hangTimeout turns a hang into a failure.
const hangTimeout = 30 * time.Second

// fakeComm is a communicator that only keeps its cause.
type fakeComm struct {
	cause atomic.Pointer[fault.Fault]
}

func (c *fakeComm) Activity() Activity         { return Activity{} }
func (c *fakeComm) Cause() *fault.Fault        { return c.cause.Load() }
func (c *fakeComm) RecordFault(f *fault.Fault) { c.cause.CompareAndSwap(nil, f) }

func (c *fakeComm) Failure() error {
	if cause := c.Cause(); cause != nil {
		return cause
	}
	return nil
}

func (c *fakeComm) Fail(err error) error {
	c.RecordFault(fault.GaveUp(0, err))
	return c.Cause()
}

// testRank is a rank on a host of its own, with a control plane and a world.
type testRank struct {
	*Plane
	world   *Watchdog
	comm    fakeComm
	network *controltest.Network
}

func newRanks(t *testing.T, size int) []*testRank {
	network, hosts := controltest.NewNetwork(), p2ptest.OnOwnHosts(t, size, linktest.NewFabric(1<<20))
	t.Cleanup(network.Wait)
	ranks := make([]*testRank, size)
	for rank := range ranks {
		r := &testRank{network: network, Plane: New(Config{
			Job: controltest.Rank{Network: network, Rank: rank}, Topology: hosts[rank].Topology,
			Endpoint: hosts[rank].Endpoint, Heartbeat: time.Hour, Stall: time.Hour, Logger: slog.New(slog.DiscardHandler),
		})}
		r.world = r.Register(group.World(rank, size), &r.comm)
		network.Listen(rank, r.Serve)
		t.Cleanup(r.exit)
		ranks[rank] = r
	}
	return ranks
}

// exit ends the rank's control plane as its death would.
func (r *testRank) exit() {
	r.network.StopListening(r.rank)
	r.Close()
}
