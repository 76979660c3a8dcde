package control

import (
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/controltest"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// hangTimeout turns a hang into a failure.
const hangTimeout = 30 * time.Second

// fakeComm is a communicator that only keeps what it is told.
type fakeComm struct {
	cause      atomic.Pointer[fault.Fault]
	background atomic.Bool
	activity   atomic.Pointer[Activity]
}

func (c *fakeComm) Activity() Activity {
	if a := c.activity.Load(); a != nil {
		return *a
	}
	return Activity{}
}

func (c *fakeComm) InBackground() bool         { return c.background.Load() }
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
	fabric  *linktest.Fabric
	log     logLines
	now     time.Duration // of the monitor, if the test runs that
}

// logLines holds what a rank has logged.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// testStall is so long that only a test that sets the monitor's time reaches it.
const testStall = time.Hour

func newRanks(t *testing.T, size int) []*testRank { return makeRanks(t, size, New) }

// newSteppedRanks returns ranks whose monitors run only when the test calls step.
func newSteppedRanks(t *testing.T, size int) []*testRank { return makeRanks(t, size, newPlane) }

func makeRanks(t *testing.T, size int, plane func(Config) *Plane) []*testRank {
	network, fabric := controltest.NewNetwork(), linktest.NewFabric(1<<20)
	hosts := p2ptest.OnOwnHosts(t, size, fabric)
	t.Cleanup(network.Wait)
	ranks := make([]*testRank, size)
	for rank := range ranks {
		r := &testRank{network: network, fabric: fabric, log: make(logLines, 100), now: backoff.Now()}
		r.Plane = plane(Config{
			Job: controltest.Rank{Network: network, Rank: rank}, Topology: hosts[rank].Topology,
			Endpoint: hosts[rank].Endpoint, Heartbeat: time.Hour, Stall: testStall, Logger: slog.New(slog.NewTextHandler(r.log, nil)),
		})
		r.world = r.Register(group.World(rank, size), &r.comm)
		network.Listen(rank, r.Serve)
		t.Cleanup(r.exit)
		ranks[rank] = r
	}
	return ranks
}

// step runs the monitor once, as if some time had passed since its last run.
func (r *testRank) step(passed time.Duration) {
	r.now += passed
	r.tick(r.now)
}

// until returns once a condition holds.
func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(hangTimeout); !condition(); time.Sleep(100 * time.Microsecond) {
		if time.Now().After(giveUp) {
			t.Fatal("still waiting until ", what)
		}
	}
}

// stop makes the rank accept connections and never reply, as a stopped process or a silent host seems to.
func (r *testRank) stop() {
	r.network.Listen(r.rank, func(_ int, c net.Conn) { _, _ = io.Copy(io.Discard, c) })
}

// die makes the rank look dead to all others.
func (r *testRank) die() {
	r.exit()
	r.fabric.Kill(r.rank)
}

// leave closes the job as far as ranks without a link to this one can tell.
func (r *testRank) leave() {
	r.TellWitnesses()
	r.Drain()
	r.die()
}

// exit ends the rank's control plane as its death would.
func (r *testRank) exit() {
	r.network.StopListening(r.rank)
	r.Close()
}
