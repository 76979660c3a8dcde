package communicator

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/job/control/controltest"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

// fakeJob is a job that has only a control plane.
type fakeJob struct {
	controltest.Rank
	plane   *control.Plane
	closes  int
	onClose func() error // may be nil
}

func (j *fakeJob) Reading() *meter.Reading { return nil }
func (j *fakeJob) Silence()                { panic("no test kills") }
func (j *fakeJob) Abort(int)               { panic("no test aborts") }

func (j *fakeJob) Close() error {
	j.closes++
	j.plane.Drain()
	j.Network.StopListening(j.Rank.Rank)
	j.plane.Close()
	if j.onClose != nil {
		return j.onClose()
	}
	return nil
}

func jobOf(c *Comm) *fakeJob { return c.env.Job.(*fakeJob) }

func newFabric() *linktest.Fabric { return linktest.NewFabric(1 << 20) }

// newWorlds returns the world of each rank. The test's cleanup closes them.
func newWorlds(t *testing.T, ranks []p2ptest.Rank) []*Comm {
	network, logger := controltest.NewNetwork(), slog.New(slog.DiscardHandler)
	t.Cleanup(network.Wait)
	worlds := make([]*Comm, len(ranks))
	for rank, r := range ranks {
		j := &fakeJob{Rank: controltest.Rank{Network: network, Rank: rank}}
		j.plane = control.New(control.Config{
			Job: j.Rank, Topology: r.Topology, Endpoint: r.Endpoint,
			Heartbeat: time.Hour, Stall: time.Hour, Logger: logger,
		})
		world, err := newWorld(&Env{
			Job: j, Topology: r.Topology, Endpoint: r.Endpoint, Control: j.plane, Meter: new(meter.Meter), Logger: logger,
			Offload: settings.Auto, Algorithm: settings.Auto, Sizes: DefaultSizes(),
		})
		if err != nil {
			t.Fatal(err)
		}
		network.Listen(rank, j.plane.Serve)
		t.Cleanup(func() { succeeds(t, world.Close()) })
		worlds[rank] = world
	}
	return worlds
}

func onOwnHosts(t *testing.T, size int) []*Comm {
	return newWorlds(t, p2ptest.OnOwnHosts(t, size, newFabric()))
}

func neighbours(t *testing.T, size int) []*Comm {
	return newWorlds(t, p2ptest.Neighbours(t, size, newFabric()))
}

// withAndWithoutBoard runs a test on ranks that are all neighbours, and on ranks of which none are.
func withAndWithoutBoard(t *testing.T, size int, test func(t *testing.T, worlds []*Comm)) {
	t.Run("board", func(t *testing.T) { test(t, neighbours(t, size)) })
	t.Run("no board", func(t *testing.T) { test(t, onOwnHosts(t, size)) })
}

// onAll calls f for each communicator at the same time, and waits for the calls.
func onAll(comms []*Comm, f func(i int, c *Comm)) {
	var calls sync.WaitGroup
	for i, c := range comms {
		calls.Go(func() { f(i, c) })
	}
	calls.Wait()
}

// inBackground calls f on another goroutine, and returns the channel for its error.
func inBackground(f func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return result
}

// until returns once a condition holds. If it never does, the test times out.
func until(condition func() bool) {
	for !condition() {
		time.Sleep(50 * time.Microsecond)
	}
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func failsWith(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func failsSaying(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want one that says %q", err, text)
	}
}

const width = 8

func viewOf(s []int64) offload.View {
	return offload.HostView(unsafe.Pointer(unsafe.SliceData(s)), width*len(s))
}

func allreduce(op fold.Op, dst, src []int64) *call.Call {
	k, err := fold.Resolve[int64](op)
	if err != nil {
		panic(err)
	}
	return &call.Call{Kind: coll.Allreduce, Type: k.Type, Kernel: k, Dst: viewOf(dst), Src: viewOf(src)}
}

func sum(dst, src []int64) *call.Call { return allreduce(fold.Builtin(fold.Sum), dst, src) }

func barrier(ctx context.Context, c *Comm) error { return c.Run(ctx, &call.Call{Kind: coll.Barrier}) }

// checkSum runs an allreduce of the members' ranks in the job, and checks its result.
func checkSum(t *testing.T, c *Comm) {
	t.Helper()
	got, want := []int64{int64(c.env.Topology.Rank)}, 0
	for _, rank := range c.WorldRanks() {
		want += rank
	}
	if err := c.Run(t.Context(), sum(got, got)); err != nil || got[0] != int64(want) {
		t.Errorf("the sum of the ranks %v is %d, with the error %v", c.WorldRanks(), got[0], err)
	}
}

// split returns each rank's result of a Split with the colour and the key that choose returns for it.
func split(t *testing.T, parents []*Comm, choose func(rank int) (color, key int)) []*Comm {
	children := make([]*Comm, len(parents))
	onAll(parents, func(rank int, c *Comm) {
		color, key := choose(rank)
		var err error
		children[rank], err = c.Split(t.Context(), color, key)
		succeeds(t, err)
	})
	if t.Failed() {
		t.FailNow()
	}
	return children
}

// reversed puts all ranks in one communicator, in reverse order.
func reversed(rank int) (color, key int) { return 0, -rank }

func shrink(t *testing.T, survivors ...*Comm) []*Comm {
	children := make([]*Comm, len(survivors))
	onAll(survivors, func(i int, c *Comm) {
		var err error
		children[i], err = c.Shrink(t.Context())
		succeeds(t, err)
	})
	if t.Failed() {
		t.FailNow()
	}
	return children
}

// longMessage is the number of elements in a message whose send waits for its receive.
const longMessage = 40_000

func sendTo(peer int, s []int64) *Message {
	return &Message{Verb: Send, Buffer: viewOf(s), Width: width, Peer: peer}
}

func recvFrom(peer int, s []int64) *Message {
	return &Message{Verb: Recv, Buffer: viewOf(s), Width: width, Peer: peer}
}

func do(ctx context.Context, c *Comm, m *Message) error {
	_, err := c.Do(ctx, m)
	return err
}

func start(t *testing.T, c *Comm, m *Message) Request {
	t.Helper()
	r, err := c.Start(m)
	succeeds(t, err)
	return r
}

func newPlan(t *testing.T, c *Comm, args *call.Call) *Plan {
	t.Helper()
	p, err := c.Plan(args)
	succeeds(t, err)
	return p
}

func startPlan(t *testing.T, p *Plan) Request {
	t.Helper()
	r, err := p.Start()
	succeeds(t, err)
	return r
}

func waitFor(ctx context.Context, requests ...Request) error { return WaitAll(ctx, requests) }

func endedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}
