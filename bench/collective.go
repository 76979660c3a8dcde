package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
)

// collectiveBench times one collective.
type collectiveBench struct {
	*common
	kind             collectiveKind
	job              jobOptions
	transports       []string
	config           comm.Config
	memories         []memory
	device           deviceName
	sizes            []int
	inPlace, produce bool
	batch            time.Duration

	cases []collectiveCase
}

type collectiveCase struct {
	memory memory
	kernel *fold.Kernel
	bytes  int
}

func (b *collectiveBench) declare(f *flag.FlagSet) {
	b.job.declare(f)
	list(f, &b.transports, "transport", "", "a `list` of auto, shm and tcp; each is a job of its own (default $GOMPI_TRANSPORT)", each(settings.Transport.Resolve))
	single(f, &b.config.Algorithm, "algorithm", "", "auto, or an algorithm's `name` (default $GOMPI_ALGORITHM)", settings.Algorithm.Resolve)
	single(f, &b.config.Offload, "offload", "", "the `operator`: auto, host or device (default $GOMPI_OFFLOAD)", settings.Offload.Resolve)
	single(f, &b.config.SIMD, "simd", "", "auto, or a SIMD `level` (default $GOMPI_SIMD)", settings.SIMD.Resolve)
	list(f, &b.memories, "memory", string(hostMemory), "a `list` of host (slices), shared (comm.Alloc), device, pinned and managed, or all", namesOrAll(allMemories))
	single(f, &b.device, "device", "", "the `device`: "+deviceUsage+", or :rank for one each (default cuda, if one is needed)", parseDevice)
	list(f, &b.sizes, "sizes", peerSizes, sizesUsage, parseSizes)
	f.BoolVar(&b.inPlace, "inplace", false, "pass one buffer as source and destination")
	f.BoolVar(&b.produce, "produce", false, "overwrite the source before every call, and time that too")
	single(f, &b.batch, "batch", defaultBatch, batchUsage, parseDuration)
}

func (b *collectiveBench) prepare() (int, error) {
	kernels, err := b.kernels()
	if err = cmp.Or(err, b.job.prepare()); err != nil {
		return 0, err
	}
	if b.transports == nil {
		if b.transports, err = each(settings.Transport.Resolve)(""); err != nil {
			return 0, err
		}
	}
	if b.job.isRank && len(b.transports) > 1 {
		return 0, errors.New("a job has one transport: name one, or leave out gompirun and give -n")
	}
	if b.device.backend == "" && (b.config.Offload == settings.Device || slices.ContainsFunc(b.memories, memory.needsDevice)) {
		b.device.backend = "cuda"
	}
	for _, m := range b.memories {
		for _, k := range kernels {
			for _, size := range b.sizes {
				b.cases = append(b.cases, collectiveCase{m, k, wholeElements(size, k)})
			}
		}
	}
	return len(b.transports) * len(b.cases), nil
}

func (b *collectiveBench) run(ctx context.Context, out *report) error {
	if b.job.isRank {
		b.config.Transport = b.transports[0]
		return b.asRank(ctx, b.config, b.config.Transport, func(c *comm.Comm) error { return b.runRank(ctx, c, out) })
	}
	for _, transport := range b.transports {
		err := b.job.runJob(ctx, b.job.ranks, b.args, []string{"-transport", transport}, out, func(line []byte) error {
			return decoded(line, func(r collectiveRow) error { return out.add(r) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *collectiveBench) runRank(ctx context.Context, c *comm.Comm, out *report) (err error) {
	var device *accel.Device
	if b.device.backend != "" {
		if device, err = b.device.open(c.Rank()); err != nil {
			return err
		}
	}
	for _, cc := range b.cases {
		r, err := b.time(ctx, c, device, cc)
		if err != nil {
			return fmt.Errorf("%s of %s in %s memory: %w", b.kind, formatSize(cc.bytes), cc.memory, err)
		}
		if c.Rank() == 0 {
			if err := out.add(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// time checks and times one case. All ranks call it together.
func (b *collectiveBench) time(ctx context.Context, c *comm.Comm, device *accel.Device, cc collectiveCase) (r collectiveRow, err error) {
	a := arena{comm: c, device: device}
	defer a.freeInto(&err)
	k, receives := cc.kernel, b.kind == allreduce || c.Rank() == 0
	var dst offload.View
	src, err := a.source(cc.memory, cc.bytes, k, c.Rank())
	switch {
	case err != nil || !receives:
	case b.inPlace:
		dst = src
	default:
		dst, err = a.destination(cc.memory, cc.bytes)
	}
	if err != nil {
		return r, err
	}

	element, args := elements[k.Type.Kind], call{kind: b.kind, op: opOf(k), dst: dst, src: src, with: produced(k)}
	if err := element.collective(ctx, c, args)(1); err != nil {
		return r, err
	}
	if receives {
		if err := verify(dst, expected(k, c.Size()), k); err != nil {
			return r, err
		}
	}

	args.produce = b.produce
	var route comm.Route
	seconds, err := measure(timeTogether(ctx, c), routed(element.collective(ctx, c, args), c, &route), b.batch)
	if err != nil {
		return r, err
	}
	r = collectiveRow{
		Collective: b.kind, Ranks: c.Size(), Memory: cc.memory, Type: nameOf(k.Type.Kind), Op: nameOf(k.Code),
		InPlace: b.inPlace, Produce: b.produce, Bytes: cc.bytes, Micros: micros(seconds),
		AlgorithmBandwidth: gigabytesPerSecond(float64(cc.bytes), seconds),
		BusBandwidth:       gigabytesPerSecond(float64(cc.bytes)*b.kind.busFactor(c.Size()), seconds),
		Transport:          route.Transport, Algorithm: route.Algorithm, Operator: route.Operator,
	}
	if device != nil {
		r.Device = device.String()
	}
	return r, nil
}

// routed makes l note how its last call went, before the timer's own collectives hide that.
func routed(l loop, c *comm.Comm, route *comm.Route) loop {
	return func(calls int) error {
		err := l(calls)
		*route = c.LastRoute()
		return err
	}
}

// busFactor is how many vectors the busiest link carries in one direction, at best.
func (k collectiveKind) busFactor(ranks int) float64 {
	if k == allreduce {
		return 2 * float64(ranks-1) / float64(ranks)
	}
	return float64(min(ranks-1, 1))
}

// A collectiveRow has the fields of the peers' lines, and more.
type collectiveRow struct {
	Collective         collectiveKind `json:"collective"`
	Ranks              int            `json:"ranks"`
	Memory             memory         `json:"memory"`
	Device             string         `json:"device,omitempty"`
	Type               string         `json:"type"`
	Op                 string         `json:"op"`
	InPlace            bool           `json:"inplace"`
	Produce            bool           `json:"produce"`
	Bytes              int            `json:"bytes"`
	Micros             float64        `json:"us"`
	AlgorithmBandwidth float64        `json:"algorithm_gb_per_s"`
	BusBandwidth       float64        `json:"bus_gb_per_s"`
	Transport          string         `json:"transport"`
	Algorithm          string         `json:"algorithm"`
	Operator           string         `json:"operator"`
}

func (r collectiveRow) cells() []cell {
	return []cell{
		{"ranks", 5, strconv.Itoa(r.Ranks)}, {"memory", -7, string(r.Memory)}, {"type", -10, r.Type}, {"op", -6, r.Op},
		{"size", 9, formatSize(r.Bytes)}, {"µs", 9, figure(r.Micros)},
		{"alg GB/s", 8, figure(r.AlgorithmBandwidth)}, {"bus GB/s", 8, figure(r.BusBandwidth)},
		{"transport", -9, r.Transport}, {"algorithm", -9, r.Algorithm}, {"operator", -8, r.Operator},
	}
}
