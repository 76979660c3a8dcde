package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/comm"
)

const messageSizes = "8:4M:8"

// messageBench times messages between ranks.
type messageBench struct {
	sweep[messageRow]
	atOnce bool // the ranks call Sendrecv in a ring; otherwise two ranks take turns
	form   form
}

func (b *messageBench) declare(f *flag.FlagSet) {
	b.declareJob(f)
	b.declareOperands(f, messageSizes)
	if b.atOnce {
		single(f, &b.form, "form", blockingForm.String(), "the `form`: blocking, or enqueue for comm.Enqueue on a stream", oneOf(blockingForm, enqueueForm))
	}
}

func (b *messageBench) prepare() (int, error) {
	if b.form.needsStream() && b.device.backend == "" {
		b.device.backend = "cuda"
	}
	rows, err := b.sweep.prepare()
	switch {
	case err != nil:
		return 0, err
	case b.form != blockingForm && slices.Contains(b.memories, poolMemory):
		return 0, errors.New("-memory pool waits for the stream before each call: use -form blocking")
	case b.atOnce && b.job.ranks < 2:
		return 0, errors.New("sendrecv takes 2 or more ranks")
	case !b.atOnce && b.job.ranks != 2:
		return 0, fmt.Errorf("pingpong takes 2 ranks, not %d", b.job.ranks)
	}
	return rows, nil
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
	first, err := b.loop(ctx, a, sc, args)
	if err != nil {
		return nil, err
	}
	if err := first(1); err != nil {
		return nil, err
	}
	previous, _ := ringOf(c)
	if err := verify(args.dst, input(k, previous), k); err != nil {
		return nil, err
	}
	args.produce = b.produce
	if b.form != blockingForm {
		return b.loop(ctx, a, sc, args)
	}
	return a.loopToTime(ctx, sc.memory, separate(sc.bytes, sc.bytes), args, func(args call) loop { return b.blocking(ctx, c, sc, args) })
}

func (b *messageBench) loop(ctx context.Context, a *arena, sc sweepCase, args call) (loop, error) {
	if b.form == blockingForm {
		return b.blocking(ctx, a.comm, sc, args), nil
	}
	group := elements[sc.kernel.Type.Kind].transfers(a.comm, args)
	return a.queued(ctx, b.form, args, func(s *accel.Stream) error { return comm.Enqueue(s, group...) })
}

func (b *messageBench) blocking(ctx context.Context, c *comm.Comm, sc sweepCase, args call) loop {
	if b.atOnce {
		return elements[sc.kernel.Type.Kind].sendrecv(ctx, c, args)
	}
	return elements[sc.kernel.Type.Kind].pingpong(ctx, c, args)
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
		Ranks: c.Size(), Form: b.form, Memory: sc.memory, Device: nameOfDevice(a.device), Type: nameOf(k.Type.Kind), Produce: b.produce,
		Bytes: sc.bytes, Micros: micros(oneWay), Bandwidth: gigabytesPerSecond(float64(sc.bytes), oneWay),
		Transport: c.LastRoute().Transport, // the timer's collectives use the same transport as the messages
		traffic:   moved,
	}, nil
}

type messageRow struct {
	Ranks     int     `json:"ranks"`
	Memory    memory  `json:"memory"`
	Device    string  `json:"device,omitempty"`
	Type      string  `json:"type"`
	Form      form    `json:"form,omitempty"` // unless it is blocking
	Produce   bool    `json:"produce"`
	Bytes     int     `json:"bytes"`
	Micros    float64 `json:"us"`
	Bandwidth float64 `json:"gb_per_s"`
	Transport string  `json:"transport"`
	traffic
}

func (r messageRow) cells() []cell {
	return r.appendCell([]cell{
		{"memory", -7, string(r.Memory)}, {"type", -10, r.Type}, {"size", 9, figures.Size(r.Bytes)},
		{"one-way µs", 10, figures.Short(r.Micros)}, {"GB/s", 8, figures.Short(r.Bandwidth)}, {"transport", -9, r.Transport},
	})
}
