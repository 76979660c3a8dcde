package executor

import (
	"context"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
)

const (
	width = colltest.Width
	slab  = 256 // bytes, unless a test needs larger slabs
)

// fixture is the executors of all the members of one communicator.
type fixture struct {
	t         *testing.T
	ctx       context.Context
	policy    *offload.Policy
	fabric    *linktest.Fabric
	comms     []*colltest.Comm
	executors []*Executor
	placement *schedule.Placement
	seq       uint64
	sides     []offload.Side // of each rank's latest call
}

// hosts is p2ptest.OnOwnHosts or p2ptest.Neighbours.
type hosts func(testing.TB, int, *linktest.Fabric) []p2ptest.Rank

// newFixture returns executors whose arithmetic is on the host, until the test changes the policy.
func newFixture(t *testing.T, place hosts, size, slabSize int) *fixture {
	f := &fixture{
		t: t, ctx: colltest.Context(t), policy: colltest.Policy(settings.Host), fabric: linktest.NewFabric(64 << 10),
		comms: colltest.Comms(size), sides: make([]offload.Side, size),
	}
	for rank, r := range place(t, size, f.fabric) {
		f.executors = append(f.executors, New(group.World(rank, size), f.comms[rank], r.Endpoint, slabSize))
		f.placement = schedule.Place(r.Topology.Labels)
	}
	return f
}

// recorder records the schedule of a rank.
type recorder = func(*schedule.Builder)

// named returns the algorithm of a collective that has this name.
func named(kind coll.Kind, name string) recorder {
	for _, a := range algorithm.For(kind) {
		if a.Name == name {
			return a.Record
		}
	}
	panic(kind.String() + " has no algorithm " + name)
}

// doubling makes two ranks exchange their vectors in one round, and fold them.
var doubling = named(coll.Allreduce, settings.Doubling)

func allreduce(bytes int, memory ...colltest.Memory) colltest.Case {
	return colltest.Case{Kind: coll.Allreduce, Count: bytes / width, Memory: memory}
}

// calls returns the next call of each rank.
func (f *fixture) calls(c colltest.Case) []*call.Call {
	calls := c.Calls(f.t, len(f.executors))
	f.seq++
	for _, args := range calls {
		args.Seq = f.seq
	}
	return calls
}

func (f *fixture) schedule(rank int, c *call.Call, record recorder) *schedule.Schedule {
	return schedule.Build(record, schedule.Problem{Placement: f.placement, Kind: c.Kind, Rank: rank, Root: c.Root, InPlace: c.InPlace})
}

// runRank runs the call of one rank.
func (f *fixture) runRank(rank int, c *call.Call, record recorder) (err error) {
	f.sides[rank], err = f.executors[rank].Run(f.ctx, c, f.schedule(rank, c, record), f.policy)
	return err
}

// runAll runs the calls of the first len(calls) ranks at once.
func (f *fixture) runAll(calls []*call.Call, record recorder) []error {
	return colltest.Each(len(calls), func(rank int) error { return f.runRank(rank, calls[rank], record) })
}

// run runs a call that must succeed, and checks its results.
func (f *fixture) run(c colltest.Case, record recorder) {
	f.t.Helper()
	calls := f.calls(c)
	colltest.AllAre(f.t, f.runAll(calls, record), nil)
	c.ExpectResults(f.t, calls)
}

// expectWork is run for a call in which a GPU must do exactly this work.
func (f *fixture) expectWork(c colltest.Case, record recorder, gpu *colltest.GPU, want colltest.Work) {
	f.t.Helper()
	calls := f.calls(c)
	gpu.Work()
	colltest.AllAre(f.t, f.runAll(calls, record), nil)
	if got := gpu.Work(); got != want {
		f.t.Errorf("%v: the GPU did %+v, want %+v", c, got, want)
	}
	c.ExpectResults(f.t, calls)
}
