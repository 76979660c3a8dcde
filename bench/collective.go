package bench

import (
	"context"
	"errors"
	"flag"
	"slices"
	"strconv"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	collcall "github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/settings"
)

// timedKinds are the collectives that have a command.
var timedKinds = []coll.Kind{
	coll.Allreduce, coll.Reduce, coll.ReduceScatter, coll.Scan, coll.Exscan,
	coll.Bcast, coll.Gather, coll.Scatter, coll.Allgather, coll.Alltoall, coll.Barrier,
}

// none is printed as the type or the operator of a collective that does not have one.
const none = "none"

// collectiveBench times one collective.
type collectiveBench struct {
	sweep[collectiveRow]
	kind    coll.Kind
	inPlace bool
	form    form
	buffers int // of a fused call, or 0
	wide    bool
}

func collectiveCommands() (all []command) {
	for _, k := range timedKinds {
		summary := "time " + k.String()
		if k.Shape().Rooted() {
			summary += ", with rank 0 as the root"
		}
		all = append(all, command{k.String(), summary, func(c *options) benchmark {
			return &collectiveBench{sweep: sweep[collectiveRow]{options: c, shape: *k.Shape()}, kind: k, inPlace: k == coll.Bcast}
		}})
	}
	return all
}

func (b *collectiveBench) declare(f *flag.FlagSet) {
	b.declareJob(f)
	single(f, &b.config.Algorithm, "algorithm", "", "auto, or an algorithm's `name` (default $GOMPI_ALGORITHM)", settings.Algorithm.Resolve)
	if b.kind == coll.Barrier {
		return
	}
	b.declareOperands(f, defaultSizes)
	single(f, &b.form, "form", blockingForm.String(), "the `form`: blocking; run (a bound plan, blocking); or on a stream, enqueue, bound (after Bind) or graph (bound, and replayed)",
		oneOf(blockingForm, runForm, enqueueForm, boundForm, graphForm))
	if b.kind != coll.Bcast {
		f.BoolVar(&b.inPlace, "inplace", false, "pass one buffer as source and destination")
	}
	if b.kind == coll.Allreduce {
		single(f, &b.buffers, "buffers", "", "time AllreduceMany, with each size divided among this `number` of buffers", wholeNumber(1, collcall.MaxGroup))
	}
	if b.kind == coll.Allreduce || b.kind == coll.ReduceScatter {
		f.BoolVar(&b.wide, "wide", false, "deliver the float32 result of 16- or 8-bit floats")
	}
	if b.kind.Shape().Folds {
		b.declareOps(f)
		single(f, &b.config.Offload, "offload", "", "the `operator`: auto, host or device (default $GOMPI_OFFLOAD)", settings.Offload.Resolve)
		single(f, &b.config.SIMD, "simd", "", "auto, or a SIMD `level` (default $GOMPI_SIMD)", settings.SIMD.Resolve)
	}
}

func (b *collectiveBench) prepare() (int, error) {
	if b.form.needsStream() && b.device.backend == "" {
		b.device.backend = "cuda"
	}
	if b.form != blockingForm && slices.Contains(b.memories, poolMemory) {
		return 0, errors.New("a plan keeps its buffers, and -memory pool takes new ones for each call: use -form blocking")
	}
	if b.buffers > 0 && slices.Contains(b.memories, poolMemory) {
		return 0, errors.New("-memory pool takes one buffer for each operand: leave out -buffers")
	}
	if b.wide && (b.buffers > 0 || b.inPlace) {
		return 0, errors.New("-wide goes with neither -buffers nor -inplace")
	}
	rows, err := b.sweep.prepare()
	for i := 0; i < len(b.cases) && b.wide && err == nil; i++ {
		b.cases[i].kernel, err = b.cases[i].kernel.Wide()
	}
	return rows, err
}

func (b *collectiveBench) run(ctx context.Context, out *report) error {
	return b.runCases(ctx, out, b.time)
}

// checked makes one call and verifies its result. It returns the loop to time.
func (b *collectiveBench) checked(ctx context.Context, a *arena, sc sweepCase) (loop, error) {
	c, k := a.comm, sc.kernel
	if b.kind == coll.Barrier {
		return func(calls int) (err error) {
			for ; calls > 0 && err == nil; calls-- {
				err = collective.Barrier(ctx, c)
			}
			return err
		}, nil
	}
	o := operands{Shape: b.kind.Shape(), sweepCase: sc, rank: c.Rank(), ranks: c.Size()}
	if err := o.fill(a, b.inPlace, b.buffers); err != nil {
		return nil, err
	}
	element := elements[k.Type.Kind]
	args := call{kind: b.kind, op: opOf(k), dst: o.dst, src: o.src, fused: b.buffers > 0, wide: b.wide, with: produced(k)}
	first, err := b.loop(ctx, a, element, args)
	if err == nil {
		err = first(1)
	}
	if err == nil {
		err = o.verify()
	}
	if err != nil {
		return nil, err
	}
	args.produce = b.produce
	if b.form != blockingForm {
		return b.loop(ctx, a, element, args)
	}
	return a.loopToTime(ctx, sc.memory, o.layout(b.inPlace), args, func(args call) loop { return element.collective(ctx, c, args) })
}

func (b *collectiveBench) loop(ctx context.Context, a *arena, e element, args call) (loop, error) {
	if b.form == blockingForm {
		return e.collective(ctx, a.comm, args), nil
	}
	return a.planned(ctx, b.form, e, args)
}

func (b *collectiveBench) time(ctx context.Context, a *arena, sc sweepCase) (r collectiveRow, err error) {
	l, err := b.checked(ctx, a, sc)
	if err != nil {
		return r, err
	}
	c := a.comm
	var route comm.Route
	seconds, moved, err := measureWithTraffic(ctx, c, a.device, recordRoute(l, c, &route), b.batch)
	if err != nil {
		return r, err
	}
	r = collectiveRow{
		Collective: b.kind.String(), Ranks: c.Size(), Memory: sc.memory, Device: nameOfDevice(a.device), Type: none, Op: none,
		InPlace: b.inPlace, Buffers: b.buffers, Wide: b.wide, Form: b.form, Produce: b.produce, Bytes: sc.bytes, Micros: micros(seconds),
		AlgorithmBandwidth: gigabytesPerSecond(float64(sc.bytes), seconds),
		BusBandwidth:       gigabytesPerSecond(float64(sc.bytes)*busFactor(b.kind, c.Size()), seconds),
		Transport:          route.Transport, Algorithm: route.Algorithm, Operator: route.Operator, traffic: moved,
	}
	if sc.kernel != nil {
		r.Type = nameOf(sc.kernel.Type.Kind)
	}
	if b.kind.Shape().Folds {
		r.Op = nameOf(sc.kernel.Code)
	}
	return r, nil
}

// recordRoute returns a loop that runs l and then stores the route of its last call, before
// the timer's own collectives overwrite it.
func recordRoute(l loop, c *comm.Comm, route *comm.Route) loop {
	return func(calls int) error {
		err := l(calls)
		*route = c.LastRoute()
		return err
	}
}

// busFactor returns how many blocks the busiest link carries in one direction under the best
// algorithm.
func busFactor(k coll.Kind, ranks int) float64 {
	switch s := k.Shape(); {
	case k == coll.Allreduce:
		return 2 * float64(ranks-1) / float64(ranks)
	case s.SrcCut || s.DstCut:
		return float64(ranks - 1)
	}
	return float64(min(ranks-1, 1))
}

// A collectiveRow has the fields of the peers' lines, and more.
type collectiveRow struct {
	Collective         string  `json:"collective"`
	Ranks              int     `json:"ranks"`
	Memory             memory  `json:"memory"`
	Device             string  `json:"device,omitempty"`
	Type               string  `json:"type"`
	Op                 string  `json:"op"`
	InPlace            bool    `json:"inplace"`
	Buffers            int     `json:"buffers,omitempty"`
	Wide               bool    `json:"wide,omitempty"`
	Form               form    `json:"form,omitempty"` // unless it is blocking
	Produce            bool    `json:"produce"`
	Bytes              int     `json:"bytes"`
	Micros             float64 `json:"us"`
	AlgorithmBandwidth float64 `json:"algorithm_gb_per_s"`
	BusBandwidth       float64 `json:"bus_gb_per_s"`
	Transport          string  `json:"transport"`
	Algorithm          string  `json:"algorithm"`
	Operator           string  `json:"operator"`
	traffic
}

func (r collectiveRow) cells() []cell {
	return r.appendCell([]cell{
		{"ranks", 5, strconv.Itoa(r.Ranks)}, {"memory", -7, string(r.Memory)}, {"type", -10, r.Type}, {"op", -6, r.Op},
		{"size", 9, figures.Size(r.Bytes)}, {"µs", 9, figures.Short(r.Micros)},
		{"alg GB/s", 8, figures.Short(r.AlgorithmBandwidth)}, {"bus GB/s", 8, figures.Short(r.BusBandwidth)},
		{"transport", -9, r.Transport}, {"algorithm", -12, r.Algorithm}, {"operator", -8, r.Operator},
	})
}
