package bench

import (
	"context"
	"flag"
	"fmt"
)

const messageSizes = "8:4M:8"

// messageBench times messages that two ranks send each other.
type messageBench struct {
	sweep[messageRow]
	atOnce bool // both ranks call Sendrecv; otherwise they take turns
}

func (b *messageBench) declare(f *flag.FlagSet) {
	b.declareJob(f)
	b.declareOperands(f, messageSizes)
}

func (b *messageBench) prepare() (int, error) {
	rows, err := b.sweep.prepare()
	if err == nil && b.job.ranks != 2 {
		err = fmt.Errorf("%s takes 2 ranks, not %d", b.args[0], b.job.ranks)
	}
	return rows, err
}

func (b *messageBench) run(ctx context.Context, out *report) error {
	return b.runCases(ctx, out, b.time)
}

// checked makes one call and verifies its result. It returns the loop to time.
func (b *messageBench) checked(ctx context.Context, a *arena, sc sweepCase) (_ loop, err error) {
	c, k := a.comm, sc.kernel
	args := call{with: produced(k)}
	args.src, err = a.source(sc.memory, sc.bytes, k, c.Rank())
	if err != nil {
		return nil, err
	}
	args.dst, err = a.destination(sc.memory, sc.bytes)
	if err != nil {
		return nil, err
	}
	exchange := elements[k.Type.Kind].pingpong
	if b.atOnce {
		exchange = elements[k.Type.Kind].sendrecv
	}
	loopOf := func(args call) loop { return exchange(ctx, c, args) }
	if err := loopOf(args)(1); err != nil {
		return nil, err
	}
	if err := verify(args.dst, input(k, 1-c.Rank()), k); err != nil {
		return nil, err
	}
	args.produce = b.produce
	return a.loopToTime(ctx, sc.memory, separate(sc.bytes, sc.bytes), args, loopOf)
}

func (b *messageBench) time(ctx context.Context, a *arena, sc sweepCase) (r messageRow, err error) {
	l, err := b.checked(ctx, a, sc)
	if err != nil {
		return r, err
	}
	c, k := a.comm, sc.kernel
	oneWay, moved, err := measureWithTraffic(ctx, c, a.device, l, b.batch)
	if err != nil {
		return r, err
	}
	if !b.atOnce {
		oneWay /= 2
	}
	return messageRow{
		Memory: sc.memory, Device: nameOfDevice(a.device), Type: nameOf(k.Type.Kind), Produce: b.produce,
		Bytes: sc.bytes, Micros: micros(oneWay), Bandwidth: gigabytesPerSecond(float64(sc.bytes), oneWay),
		Transport: c.LastRoute().Transport, // the timer's collectives use the same transport as the messages
		traffic:   moved,
	}, nil
}

type messageRow struct {
	Memory    memory  `json:"memory"`
	Device    string  `json:"device,omitempty"`
	Type      string  `json:"type"`
	Produce   bool    `json:"produce"`
	Bytes     int     `json:"bytes"`
	Micros    float64 `json:"us"`
	Bandwidth float64 `json:"gb_per_s"`
	Transport string  `json:"transport"`
	traffic
}

func (r messageRow) cells() []cell {
	return r.appendCell([]cell{
		{"memory", -7, string(r.Memory)}, {"type", -10, r.Type}, {"size", 9, formatSize(r.Bytes)},
		{"one-way µs", 10, figure(r.Micros)}, {"GB/s", 8, figure(r.Bandwidth)}, {"transport", -9, r.Transport},
	})
}
