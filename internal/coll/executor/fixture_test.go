package executor

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

const (
	width       = colltest.Width
	slab        = 256 // bytes, unless a test needs larger slabs
	deviceLanes = 4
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
	pipeline  schedule.Pipeline
	shared    []colltest.Memory // by rank, if there are boards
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
		placement: schedule.OnePerHost(size), pipeline: schedule.Pipeline{Slab: slabSize, Lanes: 2, DeviceLanes: deviceLanes},
	}
	for rank, r := range place(t, size, f.fabric) {
		f.executors = append(f.executors, New(group.World(rank, size), f.comms[rank], r.Endpoint, nil, costmodel.Network{}))
	}
	return f
}

// onBoards is newFixture for ranks whose hosts have boards. A letter of the placement is the host of a rank. The
// boards of the first ranks are in the given segments.
func onBoards(t *testing.T, placement string, slabSize int, segments ...*shmem.Segment) *fixture {
	labels := make([]int, len(placement))
	for rank := range labels {
		labels[rank] = strings.IndexByte(placement, placement[rank])
	}
	var ranks []p2ptest.Rank
	f := newFixture(t, func(t testing.TB, _ int, fabric *linktest.Fabric) []p2ptest.Rank {
		ranks = p2ptest.OnHosts(t, labels, fabric)
		return ranks
	}, len(labels), slabSize)
	f.placement = schedule.Place(labels)
	for rank, r := range ranks {
		members, segment, e := r.Topology.Local, r.Topology.Segment, r.Endpoint
		if rank < len(segments) {
			segment = segments[rank]
		}
		f.shared = append(f.shared, colltest.Shared(segment))
		if len(members) == 1 {
			continue
		}
		board, err := segment.Board(shmem.WorldBoardAt, len(members), f.placement.Local[rank], shmem.WorldSlotSize)
		if err != nil {
			t.Fatal(err)
		}
		windows := intranode.NewWindows(segment)
		t.Cleanup(func() {
			if err := errors.Join(windows.Close(), board.Close()); err != nil {
				t.Error(err)
			}
		})
		f.comms[rank].Board = board
		f.executors[rank].stage = intranode.NewStage(intranode.Config{
			Group: f.executors[rank].group, Comm: f.comms[rank], Board: board, Segment: segment, Windows: windows,
			Exporter: e.Exporter, Imports: &e.Imports, Waited: &e.Waited, Logger: slog.New(slog.DiscardHandler),
		}, members)
	}
	return f
}

// recorder returns the schedule of a rank.
type recorder = func(schedule.Problem) *schedule.Schedule

func recorderOf(a *algorithm.Algorithm) recorder {
	return func(p schedule.Problem) *schedule.Schedule {
		return algorithm.NewMachine(algorithm.Network{}, p.Placement, schedule.MaxSlab).Schedule(a, p)
	}
}

// named returns the first algorithm of a collective that has this name.
func named(kind coll.Kind, name string) recorder {
	for _, a := range algorithm.For(kind) {
		if a.Name == name {
			return recorderOf(a)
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
	return record(schedule.Problem{Placement: f.placement, Kind: c.Kind, Rank: rank, Root: c.Root, InPlace: c.InPlace})
}

// runRank runs the call of one rank.
func (f *fixture) runRank(rank int, c *call.Call, record recorder) (err error) {
	f.sides[rank], err = f.executors[rank].Run(f.ctx, c, f.schedule(rank, c, record), f.pipeline, f.policy)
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
