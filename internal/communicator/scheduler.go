package communicator

import (
	"context"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
)

// maxSchedules bounds the cache of schedules. Both their size and their number grow with the ranks.
const maxSchedules = 256

// synchroniseEvery returns how often the ranks of a bound plan that has a root wait for each other all the same. That bounds
// how far one gets ahead, and so the memory for its messages. Short blocks need little of that, and suffer most from the wait.
func synchroniseEvery(blockBytes int) uint64 {
	if blockBytes > 0 && blockBytes <= 16<<10 { // it is 0 where the ranks do not know each other's lengths
		return 64
	}
	return 8
}

// scheduler runs each call by the schedule that its chooser gives. It belongs to the collective whose turn it is.
type scheduler struct {
	*chooser
	executor *executor.Executor
}

// chooser chooses an algorithm for each call, and builds its schedule once.
type chooser struct {
	checked    *atomic.Bool // the ranks' calls are known to match
	rank, size int
	setting    string // the value of settings.Algorithm
	machine    *algorithm.Machine
	latest     [coll.Kinds]choice
	cache      map[scheduleKey]*schedule.Schedule
}

// choice is how a collective runs on blocks of some size under a setting.
type choice struct {
	setting           string
	blockBytes, width int
	rooted            *algorithm.Machine // for the call's root; machine is the same unless the call goes without the boards
	machine           *algorithm.Machine
	algorithm         *algorithm.Algorithm
	pipeline          schedule.Pipeline
	key               scheduleKey // of the latest call
	steps             *schedule.Schedule
}

type scheduleKey struct {
	machine   *algorithm.Machine
	algorithm *algorithm.Algorithm
	kind      coll.Kind
	root      int
	inPlace   bool
	merged    bool
	dataOnly  bool // it has no messages that only synchronise
}

func newScheduler(c *Comm) *scheduler {
	return &scheduler{newChooser(c), executor.New(c.group, c, c.env.Endpoint, c.stage, c.env.Network())}
}

// Network returns the figures of the job's network as the offload model takes them.
func (env *Env) Network() costmodel.Network {
	const picosecond = 1e-12
	n := env.Topology.Network
	return costmodel.Network{Latency: float64(n.Latency+n.Message) * picosecond, Byte: float64(n.Byte) * picosecond}
}

func newChooser(c *Comm) *chooser {
	network := algorithm.NetworkWith(algorithm.Link(c.env.Topology.Network))
	if c.env.Topology.Network == (topology.Network{}) { // the ranks are neighbours, even if they have no board
		network.InterNode = network.IntraNode
	}
	return &chooser{
		rank: c.group.Rank, size: c.group.Size(), setting: c.env.Algorithm, checked: &c.checked,
		machine: algorithm.NewMachine(network, schedule.Place(c.labels), c.env.Sizes.MaxSlab),
		cache:   map[scheduleKey]*schedule.Schedule{},
	}
}

// run carries out a call, and returns the name of the algorithm and the side that did the arithmetic.
// betweenGPUs says that GPUs of one host do the arithmetic, of which not all can reach each other. Each
// block then goes straight to its receiver, so that only those between the others pass through the host.
func (s *scheduler) run(ctx context.Context, args *call.Call, policy *offload.Policy, betweenGPUs bool) (string, offload.Side, error) {
	setting := s.setting
	if betweenGPUs {
		onDevice := policy.OnDevice()
		setting, policy = settings.Direct, &onDevice
	}
	chosen, steps := s.choose(args, setting, args.Delegation != nil)
	side, err := s.executor.Run(ctx, args, steps, chosen.pipeline, policy)
	return chosen.algorithm.Name, side, err
}

func (s *chooser) choose(args *call.Call, setting string, delegated bool) (*choice, *schedule.Schedule) {
	shape, blockBytes := args.Kind.Shape(), args.Count*args.Width()
	if shape.Lengths == coll.Known {
		blockBytes /= s.size
	}
	c, rooted := &s.latest[args.Kind], s.machine.For(args.Root, false)
	if c.setting != setting || c.blockBytes != blockBytes || c.width != args.Width() || c.rooted != rooted {
		*c = choice{setting: setting, blockBytes: blockBytes, width: args.Width(), rooted: rooted}
		c.chooseOn(rooted, args.Kind)
		// A slab has at least one element, and a board has many slabs in flight.
		if c.width > c.pipeline.Slab {
			c.chooseOn(s.machine.For(args.Root, true), args.Kind)
		}
	}
	dataOnly := s.checked.Load() && shape.Rooted() && args.Seq%synchroniseEvery(blockBytes) != 0
	key := scheduleKey{c.machine, c.algorithm, args.Kind, args.Root, args.InPlace && shape.SrcCut && shape.DstCut, delegated, dataOnly}
	if key != c.key {
		c.key, c.steps = key, s.scheduleFor(key)
	}
	return c, c.steps
}

func (c *choice) chooseOn(m *algorithm.Machine, k coll.Kind) {
	c.machine, c.algorithm = m, m.Choose(c.setting, k, c.blockBytes)
	c.pipeline = m.Pipeline(c.algorithm, k, c.blockBytes)
}

func (s *chooser) scheduleFor(key scheduleKey) *schedule.Schedule {
	steps := s.cache[key]
	if steps == nil {
		if len(s.cache) >= maxSchedules {
			clear(s.cache)
		}
		problem := schedule.Problem{Kind: key.kind, Rank: s.rank, Root: key.root, InPlace: key.inPlace, Merged: key.merged}
		steps = key.machine.Schedule(key.algorithm, problem)
		if key.dataOnly {
			steps.DropEmptyMessages()
		}
		s.cache[key] = steps
	}
	return steps
}
