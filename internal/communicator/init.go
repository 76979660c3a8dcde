package communicator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/race"
)

// Env is what all the communicators of one rank have in common. It does not change once the program has one.
type Env struct {
	Job      Job
	Topology *topology.Topology
	Endpoint *p2p.Endpoint
	Control  *control.Plane
	Meter    *meter.Meter
	Tracer   *tracing.Tracer // nil unless the job is traced
	Logger   *slog.Logger
	// These are nil unless the rank has shared memory.
	Probes  *intranode.Probes
	Windows *intranode.Windows

	Offload, Algorithm string // values of the settings
	Sizes              Sizes

	// Clock is shared by the ranks of a job that are goroutines, and otherwise nil. Calls release and acquire it.
	Clock *race.Clock
	// Claimant is set for such a rank too.
	Claimant offload.Claimant
}

// Job is the job that a rank's communicators belong to.
type Job interface {
	// Reading returns the rank's metrics.
	Reading() *meter.Reading
	// Abort ends all ranks, and does not return.
	Abort(code int)
	// Silence keeps the rank from telling the others anything more. Close follows.
	Silence()
	// Close leaves the job. It is called when the world is closed.
	Close() error
}

// Sizes are the sizes in bytes by which collectives divide their data. They are part of the protocol.
type Sizes struct {
	Board intranode.Sizes
	// MaxSlab is the longest slab of a schedule.
	MaxSlab int
}

// DefaultSizes returns the sizes that have measured best.
func DefaultSizes() Sizes { return Sizes{Board: intranode.DefaultSizes(), MaxSlab: schedule.MaxSlab} }

// Init joins the job, and returns the communicator of all its ranks.
func Init(ctx context.Context, cfg job.Config, platform job.Platform, sizes Sizes) (_ *Comm, err error) {
	defer func() { err = limits.Explain(err) }()
	j, err := job.Join(ctx, cfg, platform, fmt.Sprint(sizes))
	if err != nil {
		return nil, err
	}
	var probes *intranode.Probes
	if t := &j.Topology; t.Segment != nil {
		probes = intranode.NewProbes(t.Rank, t.Card, &j.Endpoint.Imports)
	}
	world, err := newWorld(&Env{
		Job: j, Topology: &j.Topology, Endpoint: j.Endpoint, Control: j.Control, Meter: &j.Meter, Tracer: j.Tracer, Logger: j.Logger,
		Offload: j.Config.Offload, Algorithm: j.Config.Algorithm, Sizes: sizes, Probes: probes,
	})
	if err != nil {
		return nil, errors.Join(err, j.Close())
	}
	if err := j.Start(ctx); err != nil {
		return nil, errors.Join(err, world.close())
	}
	if platform.OwnsProcess() {
		offload.SetProcessPolicy(world.policy)
	}
	if probes != nil {
		probes.Start()
	}
	return world, nil
}

// newWorld returns the communicator of all ranks. Each rank calls it once.
func newWorld(env *Env) (*Comm, error) {
	t := env.Topology
	g := group.World(t.Rank, t.Size)
	if t.Segment != nil {
		env.Windows = intranode.NewWindows(t.Segment)
	}
	boards, err := env.mapBoards(g.Members, shmem.WorldSlotSize, func(int) (int64, bool) { return shmem.WorldBoardAt, true })
	if err != nil {
		return nil, err
	}
	s := &siblings{open: map[*Comm]bool{}}
	s.world = newComm(env, s, g, boards)
	return s.world, nil
}
