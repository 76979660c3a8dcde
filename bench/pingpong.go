package bench

import (
	"context"
	"flag"
	"fmt"
)

const pingpongSizes = "8:4M:8"

// pingpongBench times messages that two ranks send each other in turn.
type pingpongBench struct{ sweep[pingpongRow] }

func (b *pingpongBench) declare(f *flag.FlagSet) {
	b.declareJob(f)
	b.declareOperands(f, pingpongSizes)
}

func (b *pingpongBench) prepare() (int, error) {
	rows, err := b.sweep.prepare()
	if err == nil && b.job.ranks != 2 {
		err = fmt.Errorf("pingpong takes 2 ranks, not %d", b.job.ranks)
	}
	return rows, err
}

func (b *pingpongBench) run(ctx context.Context, out *report) error {
	return b.runCases(ctx, out, b.time)
}

func (b *pingpongBench) time(ctx context.Context, a *arena, sc sweepCase) (r pingpongRow, err error) {
	c, k := a.comm, sc.kernel
	args := call{with: produced(k)}
	if args.src, err = a.source(sc.memory, sc.bytes, k, c.Rank()); err != nil {
		return r, err
	}
	if args.dst, err = a.destination(sc.memory, sc.bytes); err != nil {
		return r, err
	}
	element := elements[k.Type.Kind]
	if err := element.pingpong(ctx, c, args)(1); err != nil {
		return r, err
	}
	if err := verify(args.dst, input(k, 1-c.Rank()), k); err != nil {
		return r, err
	}

	args.produce = b.produce
	roundTrip, err := measure(timeTogether(ctx, c), element.pingpong(ctx, c, args), b.batch)
	if err != nil {
		return r, err
	}
	return pingpongRow{
		Memory: sc.memory, Device: nameOfDevice(a.device), Type: nameOf(k.Type.Kind), Produce: b.produce,
		Bytes: sc.bytes, Micros: micros(roundTrip / 2), Bandwidth: gigabytesPerSecond(float64(sc.bytes), roundTrip/2),
		Transport: c.LastRoute().Transport, // the timer's collectives use the same transport as the messages
	}, nil
}

type pingpongRow struct {
	Memory    memory  `json:"memory"`
	Device    string  `json:"device,omitempty"`
	Type      string  `json:"type"`
	Produce   bool    `json:"produce"`
	Bytes     int     `json:"bytes"`
	Micros    float64 `json:"us"`
	Bandwidth float64 `json:"gb_per_s"`
	Transport string  `json:"transport"`
}

func (r pingpongRow) cells() []cell {
	return []cell{
		{"memory", -7, string(r.Memory)}, {"type", -10, r.Type}, {"size", 9, formatSize(r.Bytes)},
		{"one-way µs", 10, figure(r.Micros)}, {"GB/s", 8, figure(r.Bandwidth)}, {"transport", -9, r.Transport},
	}
}
