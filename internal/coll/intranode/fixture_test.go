package intranode

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

const width = colltest.Width

// fixture is the runners of all the members of one board.
type fixture struct {
	t       *testing.T
	ctx     context.Context
	policy  *offload.Policy
	comms   []*colltest.Comm
	runners []*Runner
	shared  []colltest.Memory // by rank

	// These describe each rank's latest call.
	paths []Path
	sides []offload.Side
}

// newFixture returns runners whose arithmetic is on the host, until the test changes the policy.
func newFixture(t *testing.T, size int, adjust ...func(*Config)) *fixture {
	f := &fixture{
		t: t, ctx: colltest.Context(t), policy: colltest.Policy(settings.Host), comms: colltest.Comms(size),
		paths: make([]Path, size), sides: make([]offload.Side, size),
	}
	for rank, n := range p2ptest.Neighbours(t, size, linktest.NewFabric(0)) {
		segment, m := n.Topology.Segment, n.Endpoint
		board, err := segment.Board(shmem.WorldBoardAt, size, rank, shmem.WorldSlotSize)
		if err != nil {
			t.Fatal(err)
		}
		f.comms[rank].Board = board
		cfg := Config{
			Group: group.World(rank, size), Comm: f.comms[rank], Board: board, Segment: segment,
			Exporter: m.Exporter, Imports: &m.Imports, Waited: &m.Waited, Logger: slog.New(slog.DiscardHandler),
			Sizes: DefaultSizes(), Algorithm: settings.Auto,
		}
		cfg.Sizes.MeasureEvery = 0 // the tests set the distance, and count rounds
		for _, change := range adjust {
			change(&cfg)
		}
		r := New(cfg)
		t.Cleanup(func() {
			r.Close()
			if err := board.Close(); err != nil {
				t.Error(err)
			}
		})
		f.runners, f.shared = append(f.runners, r), append(f.shared, colltest.Shared(segment))
	}
	return f
}

// onDevices is newFixture for runners whose arithmetic is on a device.
func onDevices(t *testing.T, size int, adjust ...func(*Config)) *fixture {
	f := newFixture(t, size, adjust...)
	f.policy = colltest.Policy(settings.Device)
	return f
}

// chunk is the size of a chunk under smallSizes.
const chunk = 1024

// smallSizes makes short vectors take the paths of long ones, in several rounds.
func smallSizes(cfg *Config) {
	cfg.Sizes = Sizes{Round: 256, Chunk: chunk, DeviceChunk: chunk, ZeroCopyFrom: 128, PairZeroCopyFrom: 128, BlockZeroCopyFrom: 128}
}

func withAlgorithm(name string) func(*Config) { return func(cfg *Config) { cfg.Algorithm = name } }

// setFar has the runners take their ranks to be far apart, or not.
func (f *fixture) setFar(far bool) {
	for _, r := range f.runners {
		r.distance.far = far
	}
}

func in(memory ...colltest.Memory) []colltest.Memory { return memory }

func (f *fixture) calls(c colltest.Case) []*call.Call { return c.Calls(f.t, len(f.runners)) }

// runRank runs the call of one rank.
func (f *fixture) runRank(rank int, c *call.Call) (err error) {
	f.paths[rank], f.sides[rank], err = f.runners[rank].Run(f.ctx, c, f.policy)
	return err
}

// runAll runs the calls of the first len(calls) ranks at once.
func (f *fixture) runAll(calls []*call.Call) []error {
	return colltest.Each(len(calls), func(rank int) error { return f.runRank(rank, calls[rank]) })
}

func orFatal(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// report says how a call ran.
type report struct {
	path   Path
	side   offload.Side
	rounds int
	work   []colltest.Work // of each GPU that was asked about
}

// run runs a call that must succeed in the same way on all ranks, and checks its operands afterwards.
func (f *fixture) run(c colltest.Case, gpus ...*colltest.GPU) report {
	f.t.Helper()
	calls, before := f.calls(c), f.rounds()
	for _, g := range gpus {
		g.Work()
	}
	colltest.AllAre(f.t, f.runAll(calls), nil)
	o := report{path: f.paths[0], side: f.sides[0], rounds: f.rounds() - before}
	for _, g := range gpus {
		o.work = append(o.work, g.Work())
	}
	for rank := range calls {
		if f.paths[rank] != o.path || f.sides[rank] != o.side {
			f.t.Fatalf("%v: the ranks took the paths %v on the sides %v", c, f.paths, f.sides)
		}
	}
	if o.path == Declined {
		c.ExpectUnwritten(f.t, calls)
	} else {
		c.ExpectResults(f.t, calls)
	}
	return o
}

// expect is run for a call that must take a certain path in a certain number of rounds.
func (f *fixture) expect(c colltest.Case, path Path, rounds int, gpus ...*colltest.GPU) report {
	f.t.Helper()
	o := f.run(c, gpus...)
	if o.path != path || o.rounds != rounds {
		f.t.Errorf("%v took path %d in %d rounds, want path %d in %d", c, o.path, o.rounds, path, rounds)
	}
	return o
}

func (o report) expectWork(t *testing.T, side offload.Side, want ...colltest.Work) {
	t.Helper()
	if o.side != side || !slices.Equal(o.work, want) {
		t.Errorf("the side was %v and the GPUs did %+v, want %v and %+v", o.side, o.work, side, want)
	}
}

// rounds returns how many rounds rank 0 has published. A slot begins with the number of its round.
func (f *fixture) rounds() int {
	return int(*(*uint32)(unsafe.Pointer(f.runners[0].board.Slots()[0])))
}
