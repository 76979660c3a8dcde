package communicator

import (
	"context"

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

// scheduler chooses an algorithm for each call, builds its schedule once, and runs that. It belongs to
// the collective whose turn it is.
type scheduler struct {
	rank, size int
	setting    string // the value of settings.Algorithm
	placement  *schedule.Placement
	machine    *algorithm.Machine
	cache      map[scheduleKey]*schedule.Schedule
	executor   *executor.Executor
}

type scheduleKey struct {
	algorithm *algorithm.Algorithm
	kind      coll.Kind
	root      int
	inPlace   bool
}

func newScheduler(c *Comm) *scheduler {
	g, env := c.group, c.env
	labels := make([]int, g.Size())
	for member, rank := range g.Members {
		labels[member] = env.Topology.Labels[rank]
	}
	placement := schedule.Place(labels)
	return &scheduler{
		rank: g.Rank, size: g.Size(), setting: env.Algorithm,
		placement: placement, machine: algorithm.NewMachine(algorithm.DefaultNetwork, placement),
		cache:    map[scheduleKey]*schedule.Schedule{},
		executor: executor.New(g, c, env.Endpoint, min(schedule.Slab(g.Size()), env.Sizes.MaxSlab)),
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
	shape, blockBytes := args.Kind.Shape(), args.Count*args.Width()
	if shape.Lengths == coll.Known {
		blockBytes /= s.size
	}
	a := algorithm.Choose(setting, args.Kind, s.machine, blockBytes)
	steps := s.scheduleFor(scheduleKey{a, args.Kind, args.Root, args.InPlace && shape.SrcCut && shape.DstCut})
	side, err := s.executor.Run(ctx, args, steps, policy)
	return a.Name, side, err
}

func (s *scheduler) scheduleFor(key scheduleKey) *schedule.Schedule {
	steps := s.cache[key]
	if steps == nil {
		if len(s.cache) >= maxSchedules {
			clear(s.cache)
		}
		problem := schedule.Problem{Placement: s.placement, Kind: key.kind, Rank: s.rank, Root: key.root, InPlace: key.inPlace}
		steps = schedule.Build(key.algorithm.Record, problem)
		s.cache[key] = steps
	}
	return steps
}
