package bench

import (
	"context"
	"flag"
	"strconv"
	"time"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

// startupBench times the least that a job does, from the start of its launcher to its exit. The peers' side is
// peers/mpi_startup.c.
type startupBench struct {
	*options
	job jobOptions
}

func (b *startupBench) declare(f *flag.FlagSet) { b.job.declare(f) }
func (b *startupBench) prepare() (int, error)   { return 1, b.job.prepare() }

func (b *startupBench) run(ctx context.Context, out *report) error {
	if b.job.isRank {
		return b.asRank(ctx, comm.Config{}, "startup", func(c *comm.Comm) error { return collective.Barrier(ctx, c) })
	}
	began := time.Now()
	if err := b.job.runJob(ctx, b.job.ranks, b.args, nil, out, func([]byte) error { return nil }); err != nil {
		return err
	}
	return out.add(startupRow{b.job.ranks, micros(time.Since(began).Seconds())})
}

type startupRow struct {
	Ranks  int     `json:"ranks"`
	Micros float64 `json:"us"`
}

func (r startupRow) cells() []cell {
	return []cell{{"ranks", 5, strconv.Itoa(r.Ranks)}, {"µs", 9, figures.Short(r.Micros)}}
}
