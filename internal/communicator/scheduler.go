package communicator

import (
	"context"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
)

// maxSchedules bounds the cache of schedules. Both their size and their number grow with the ranks.
const maxSchedules = 256

// synchroniseEvery is how often the ranks of a bound plan that has a root wait for each other all the same. That bounds
// how far one gets ahead, and so the memory for its messages.
const synchroniseEvery = 8

// scheduler runs each call by the schedule that its chooser gives. It belongs to the collective whose turn it is.
type scheduler struct {
	*chooser
	executor *executor.Executor
}

// chooser chooses an algorithm for each call, and builds its schedule once.
type chooser struct {
	slabSize   int
	checked    *atomic.Bool // the ranks' calls are known to match
	rank, size int
	setting    string // the value of settings.Algorithm
	placement  *schedule.Placement
	machine    *algorithm.Machine
	cache      map[scheduleKey]*schedule.Schedule
}

type scheduleKey struct {
	algorithm *algorithm.Algorithm
	kind      coll.Kind
	root      int
	inPlace   bool
	dataOnly  bool // it has no messages that only synchronise
}

func newScheduler(c *Comm) *scheduler {
	s := &scheduler{chooser: newChooser(c)}
	s.executor = executor.New(c.group, c, c.env.Endpoint, s.slabSize)
	return s
}

func newChooser(c *Comm) *chooser {
	g, env := c.group, c.env
	labels := make([]int, g.Size())
	for member, rank := range g.Members {
		labels[member] = env.Topology.Labels[rank]
	}
	placement := schedule.Place(labels)
	return &chooser{
		rank: g.Rank, size: g.Size(), setting: env.Algorithm,
		placement: placement, machine: algorithm.NewMachine(algorithm.DefaultNetwork, placement),
		cache:    map[scheduleKey]*schedule.Schedule{},
		slabSize: min(schedule.Slab(g.Size()), env.Sizes.MaxSlab), checked: &c.checked,
	}
}

// run carries out a call, and returns the name of the algorithm and the side that did the arithmetic.
// betweenGPUs says that the operands are on GPUs of one host, of which only some can reach each other. Each
// block then goes straight to its receiver, so that only those between the others pass through the host.
func (s *scheduler) run(ctx context.Context, args *call.Call, policy *offload.Policy, betweenGPUs bool) (string, offload.Side, error) {
	setting := s.setting
	if betweenGPUs {
		onDevice := policy.OnDevice()
		setting, policy = settings.Direct, &onDevice
	}
	name, steps := s.choose(args, setting)
	side, err := s.executor.Run(ctx, args, steps, policy)
	return name, side, err
}

func (s *chooser) choose(args *call.Call, setting string) (name string, steps *schedule.Schedule) {
	shape, blockBytes := args.Kind.Shape(), args.Count*args.Width()
	if shape.Lengths == coll.Known {
		blockBytes /= s.size
	}
	a := algorithm.Choose(setting, args.Kind, s.machine, blockBytes)
	dataOnly := s.checked.Load() && shape.Rooted() && args.Seq%synchroniseEvery != 0
	return a.Name, s.scheduleFor(scheduleKey{a, args.Kind, args.Root, args.InPlace && shape.SrcCut && shape.DstCut, dataOnly})
}

func (s *chooser) scheduleFor(key scheduleKey) *schedule.Schedule {
	steps := s.cache[key]
	if steps == nil {
		if len(s.cache) >= maxSchedules {
			clear(s.cache)
		}
		problem := schedule.Problem{Placement: s.placement, Kind: key.kind, Rank: s.rank, Root: key.root, InPlace: key.inPlace}
		steps = schedule.Build(key.algorithm.Record, problem)
		if key.dataOnly {
			steps.DropEmptyMessages()
		}
		s.cache[key] = steps
	}
	return steps
}
