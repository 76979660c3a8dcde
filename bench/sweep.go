package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// A sweep times every combination of transport, memory, type and size, and prints a row of
// type R for each.
type sweep[R row] struct {
	*options
	job        jobOptions
	goroutines bool // the ranks are this process's
	transports []string
	config     comm.Config
	memories   []memory
	device     deviceName
	sizes      sizeFlags
	shape      coll.Shape // of the collective; zero for messages
	produce    bool
	batch      time.Duration

	cases []sweepCase
}

type sweepCase struct {
	memory memory
	kernel *fold.Kernel // for a collective without an operator, any kernel of the type
	bytes  int
}

// A caseTimer checks and times one case, with operands from an arena. All ranks call it together.
type caseTimer[R row] func(ctx context.Context, a *arena, sc sweepCase) (R, error)

func (s *sweep[R]) declareJob(f *flag.FlagSet) {
	s.job.declare(f)
	f.BoolVar(&s.goroutines, "goroutines", false, "run the ranks as goroutines of this process, with comm.Run")
	list(f, &s.transports, "transport", "", "a `list` of auto, shm and tcp; each is a job of its own (default $GOMPI_TRANSPORT)", each(settings.Transport.Resolve))
	single(f, &s.batch, "batch", defaultBatch, batchUsage, parseDuration)
}

func (s *sweep[R]) declareOperands(f *flag.FlagSet, sizes string) {
	s.declareTypes(f)
	list(f, &s.memories, "memory", string(hostMemory), "a `list` of host (slices), shared (comm.Alloc), device, pinned, managed, pool (AllocAsync for each call) and mapped (cuMemMap), or all that the device has", namesOrAll(allMemories))
	single(f, &s.device, "device", "", "the `device`: "+deviceUsage+", or :rank for one each (default cuda, if one is needed)", parseDevice)
	s.sizes.declare(f, sizes)
	f.BoolVar(&s.produce, "produce", false, "overwrite the source before every call, and time that too")
}

func (s *sweep[R]) prepare() (int, error) {
	kernels, err := s.kernels()
	if err == nil {
		err = s.sizes.prepare()
	}
	if err == nil {
		err = s.job.prepare()
	}
	if err == nil && s.transports == nil {
		s.transports, err = each(settings.Transport.Resolve)("")
	}
	if err != nil {
		return 0, err
	}
	if s.goroutines && (s.job.isRank || s.job.binding == bindCore) {
		return 0, errors.New("-goroutines starts no processes: leave out gompirun and -bind-to")
	}
	if s.job.isRank && len(s.transports) > 1 {
		return 0, errors.New("a job has one transport: name one, or leave out gompirun and give -n")
	}
	if s.device.backend == "" && (s.config.Offload == settings.Device || slices.ContainsFunc(s.memories, memory.needsDevice)) {
		s.device.backend = "cuda"
	}
	for _, m := range s.memories {
		for _, k := range kernels {
			for _, size := range s.sizes.ofBlock(blocksOf(s.shape, s.job.ranks), k.Type.Size) {
				s.cases = append(s.cases, sweepCase{m, k, size})
			}
		}
	}
	if s.cases == nil { // there are no operands
		s.cases = []sweepCase{{memory: hostMemory}}
	}
	return len(s.transports) * len(s.cases), nil
}

func (s *sweep[R]) runCases(ctx context.Context, out *report, timeCase caseTimer[R]) error {
	if s.job.isRank {
		s.config.Transport = s.transports[0]
		return s.asRank(ctx, s.config, s.config.Transport, func(c *comm.Comm) error { return s.runRank(ctx, c, out, timeCase) })
	}
	for _, transport := range s.transports {
		if err := s.runJob(ctx, transport, out, timeCase); err != nil {
			return err
		}
	}
	return nil
}

// runJob runs the cases on new ranks.
func (s *sweep[R]) runJob(ctx context.Context, transport string, out *report, timeCase caseTimer[R]) error {
	if !s.goroutines {
		return s.job.runJob(ctx, s.job.ranks, s.args, []string{"-transport", transport}, out, func(line []byte) error {
			return decoded(line, func(r R) error { return out.add(r) })
		})
	}
	s.config.Transport = transport
	return s.profiled(transport, func() error {
		return comm.Run(ctx, s.job.ranks, s.config, func(ctx context.Context, c *comm.Comm) error { return s.runRank(ctx, c, out, timeCase) })
	})
}

func (s *sweep[R]) runRank(ctx context.Context, c *comm.Comm, out *report, timeCase caseTimer[R]) (err error) {
	a := arena{comm: c}
	if s.device.backend != "" {
		if a.device, err = s.device.open(c.Rank()); err != nil {
			return err
		}
	}
	for _, sc := range s.cases {
		if sc.memory == managedMemory && slices.Equal(s.memories, allMemories) && !opaque.Unwrap(a.device).Has(driver.Managed) {
			continue
		}
		r, err := timeCase(ctx, &a, sc)
		a.freeInto(&err)
		if err != nil {
			return fmt.Errorf("%s of %s in %s memory: %w", s.args[0], figures.Size(sc.bytes), sc.memory, err)
		}
		if c.Rank() == 0 {
			if err := out.add(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func nameOfDevice(d *accel.Device) string {
	if d == nil {
		return ""
	}
	return d.String()
}
