package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

const maxSources = 1024

// localBench times folds in one process.
type localBench struct {
	*options
	targets []target
	sources []int
	sizes   sizeFlags
	inPlace bool
	batch   time.Duration

	cases []localCase
}

// A target is what folds: a device, or else the host at a SIMD level.
type target struct {
	level  fold.Level
	device *deviceName
}

type localCase struct {
	kernel         *fold.Kernel
	sources, bytes int
}

func (b *localBench) declare(f *flag.FlagSet) {
	b.declareTypes(f)
	b.declareOps(f)
	list(f, &b.targets, "on", "", "a `list` of SIMD levels, and of devices: "+deviceUsage+" (default: every level and CUDA GPU here)", each(parseTarget))
	list(f, &b.sources, "sources", "2", "a `list` of numbers of sources", each(wholeNumber(1, maxSources)))
	b.sizes.declare(f, defaultSizes)
	f.BoolVar(&b.inPlace, "inplace", false, "make the first source the destination")
	single(f, &b.batch, "batch", defaultBatch, batchUsage, parseDuration)
}

func parseTarget(text string) (target, error) {
	if d, err := parseDevice(text); err == nil {
		return target{device: &d}, nil
	}
	level, err := oneOf(fold.Levels()...)(text)
	if err != nil {
		return target{}, fmt.Errorf("%w, which this CPU runs, nor a device such as cuda, cuda:1, opencl or emu", err)
	}
	return target{level: level}, nil
}

func everyTarget() []target {
	var targets []target
	for _, level := range fold.Levels() {
		targets = append(targets, target{level: level})
	}
	gpus, _ := cuda.Count() // none is as good an answer as any
	for i := range gpus {
		targets = append(targets, target{device: &deviceName{"cuda", i}})
	}
	return targets
}

func (b *localBench) prepare() (int, error) {
	kernels, err := b.kernels()
	if err == nil {
		err = b.sizes.prepare()
	}
	if err != nil {
		return 0, err
	}
	if b.targets == nil {
		b.targets = everyTarget()
	}
	for _, k := range kernels {
		for _, sources := range b.sources {
			for _, size := range b.sizes.ofBlock(1, k.Type.Size) {
				b.cases = append(b.cases, localCase{k, sources, size})
			}
		}
	}
	return len(b.targets) * len(b.cases), nil
}

func (b *localBench) run(_ context.Context, out *report) error {
	return b.profiled("local", func() error {
		for _, t := range b.targets {
			if err := b.runOn(t, out); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *localBench) runOn(t target, out *report) (err error) {
	var device *accel.Device
	name := t.level.String()
	if t.device != nil {
		if device, err = t.device.open(0); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, device.Close()) }()
		name = device.String()
	} else {
		before := fold.Active().String()
		defer func() { err = errors.Join(err, fold.SetLevel(before)) }()
		if err = fold.SetLevel(name); err != nil {
			return err
		}
	}
	for _, c := range b.cases {
		seconds, err := b.time(device, c)
		if err != nil {
			return fmt.Errorf("%d sources of %s on %s: %w", c.sources, figures.Size(c.bytes), name, err)
		}
		err = out.add(localRow{
			On: name, Type: nameOf(c.kernel.Type.Kind), Op: nameOf(c.kernel.Code), Sources: c.sources, InPlace: b.inPlace,
			Bytes: c.bytes, Micros: micros(seconds), Bandwidth: gigabytesPerSecond(float64((c.sources+1)*c.bytes), seconds),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// time checks and times one case, on the host if device is nil.
func (b *localBench) time(device *accel.Device, c localCase) (_ float64, err error) {
	a, m := arena{device: device}, hostMemory
	if device != nil {
		info := opaque.Unwrap(device).Info()
		if err := info.Computes(c.kernel); err != nil {
			return 0, err // the host would do the work
		}
		m = deviceMemory
	}
	defer a.freeInto(&err)
	srcs := make([]offload.View, c.sources)
	for i := range srcs {
		if srcs[i], err = a.source(m, c.bytes, c.kernel, i); err != nil {
			return 0, err
		}
	}
	dst := srcs[0]
	if !b.inPlace {
		if dst, err = a.destination(m, c.bytes); err != nil {
			return 0, err
		}
	}
	var l loop
	if device != nil {
		l = queuedFolds(opaque.Unwrap(device), c.kernel, dst, srcs)
	} else {
		l = elements[c.kernel.Type.Kind].apply(opOf(c.kernel), dst, srcs)
	}
	if err := l(1); err != nil {
		return 0, err
	}
	if err := verify(dst, expected(c.kernel, c.sources), c.kernel); err != nil {
		return 0, err
	}
	return measure(timeAlone, l, b.batch)
}

// queuedFolds queues a batch's kernels on one stream, and waits once.
func queuedFolds(d *offload.Device, k *fold.Kernel, dst offload.View, srcs []offload.View) loop {
	dsts, pass := []offload.View{dst}, fold.Pass{Ranks: len(srcs)}
	return func(calls int) error {
		s, err := d.AcquireStream()
		if err != nil {
			return err
		}
		for ; calls > 0 && err == nil; calls-- {
			err = s.Fold(offload.DeviceSide, k, pass, dsts, srcs)
		}
		return errors.Join(err, s.Release())
	}
}

type localRow struct {
	On        string  `json:"on"`
	Type      string  `json:"type"`
	Op        string  `json:"op"`
	Sources   int     `json:"sources"`
	InPlace   bool    `json:"inplace"`
	Bytes     int     `json:"bytes"`
	Micros    float64 `json:"us"`
	Bandwidth float64 `json:"gb_per_s"` // read plus written
}

func (r localRow) cells() []cell {
	return []cell{
		{"on", -6, r.On}, {"type", -10, r.Type}, {"op", -6, r.Op}, {"sources", 7, strconv.Itoa(r.Sources)},
		{"size", 9, figures.Size(r.Bytes)}, {"µs", 9, figures.Short(r.Micros)}, {"GB/s", 7, figures.Short(r.Bandwidth)},
	}
}
