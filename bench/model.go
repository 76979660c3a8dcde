package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// A placement says where a cell's operands are. A local fold reads src and other, and
// writes beside src; a rank of an allreduce reads src and writes other.
type placement struct {
	name       string
	src, other memory
}

func (p placement) String() string { return p.name }

var placements = []placement{
	{"device", deviceMemory, deviceMemory},
	{"pinned", deviceMemory, pinnedMemory},
	{"pageable", deviceMemory, hostMemory},
	{"host", hostMemory, hostMemory},
	{"pool", poolMemory, poolMemory},
}

// A modelPath is a path of the cost model, under the name of the transport that the benchmark
// measures it with.
type modelPath costmodel.Medium

const (
	localPath = modelPath(costmodel.Local)
	shmPath   = modelPath(costmodel.Board)
	tcpPath   = modelPath(costmodel.Links)
)

func (p modelPath) String() string {
	return [...]string{localPath: "local", shmPath: "shm", tcpPath: "tcp"}[p]
}

// modelBench compares the bandwidth model's estimates with measured times. Each path runs as a
// separate job, even the local one, so that no other process has the device open meanwhile.
type modelBench struct {
	*options
	job        jobOptions
	device     deviceName
	paths      []modelPath
	placements []placement
	smallest   int
	largest    int
	cell       time.Duration

	kernel *fold.Kernel
	sizes  []int
}

func (b *modelBench) declare(f *flag.FlagSet) {
	b.declareTypes(f)
	b.declareOps(f)
	b.job.declare(f)
	single(f, &b.device, "device", "cuda", "the `device`: "+deviceUsage+", or :rank for one each", parseDevice)
	list(f, &b.paths, "path", "all", "a `list` of local, shm and tcp, or all", namesOrAll([]modelPath{localPath, shmPath, tcpPath}))
	list(f, &b.placements, "placement", "all", "a `list` of device, pinned, pageable, host and pool, or all", namesOrAll(placements))
	single(f, &b.smallest, "min", "8", "the first `size`; each next one is 4 times as large", parseSize)
	single(f, &b.largest, "max", "256M", "the last `size`", parseSize)
	single(f, &b.cell, "cell", "100ms", "about how long to time each cell, as a `time`; large sizes take longer", parseDuration)
}

func (b *modelBench) prepare() (int, error) {
	kernels, err := b.kernels()
	switch err = cmp.Or(err, b.job.prepare()); {
	case err != nil:
		return 0, err
	case len(kernels) > 1:
		return 0, errors.New("the model is measured for one -type and one -op at a time")
	case b.largest < b.smallest:
		return 0, fmt.Errorf("-max is %s, which is below -min, %s", figures.Size(b.largest), figures.Size(b.smallest))
	case b.job.isRank && len(b.paths) > 1:
		return 0, errors.New("a job measures one -path: name one, or leave out gompirun")
	}
	for _, path := range b.paths {
		if path == localPath && b.job.isRank && b.job.ranks > 1 {
			return 0, errors.New("the local path takes one rank: leave out gompirun")
		}
		if path != localPath && b.job.ranks < 2 {
			return 0, fmt.Errorf("the %v path takes at least 2 ranks", path)
		}
	}
	b.kernel = kernels[0]
	b.sizes = wholeElements(series(b.smallest, b.largest, 4), b.kernel.Type.Size)
	return len(b.paths) * len(b.placements) * len(b.sizes), nil
}

func (b *modelBench) run(ctx context.Context, out *report) error {
	if !b.job.isRank {
		return b.gather(ctx, out)
	}
	path := b.paths[0]
	if path == localPath {
		return b.profiled(path.String(), func() error { return b.runPath(ctx, path, nil, out) })
	}
	return b.asRank(ctx, comm.Config{Transport: path.String()}, path.String(), func(c *comm.Comm) error {
		return b.runPath(ctx, path, c, out)
	})
}

// gather runs a job for each path, and sums them up together.
func (b *modelBench) gather(ctx context.Context, out *report) error {
	var cells []modelRow
	handle := func(line []byte) error {
		var head struct{ Record string }
		if err := json.Unmarshal(line, &head); err != nil {
			return err
		}
		switch head.Record {
		case cellRecord:
			return decoded(line, func(r modelRow) error {
				cells = append(cells, r)
				return out.add(r)
			})
		case tableRecord:
			return decoded(line, func(t tableNote) error { return out.note(t) })
		}
		return nil
	}
	for _, path := range b.paths {
		ranks := b.job.ranks
		if path == localPath {
			ranks = 1
		}
		if err := b.job.runJob(ctx, ranks, b.args, []string{"-path", path.String()}, out, handle); err != nil {
			return err
		}
	}
	return out.note(summarise(cells))
}

// runPath measures one path's cells. All of c's ranks call it together; c is nil for the
// local path.
func (b *modelBench) runPath(ctx context.Context, path modelPath, c *comm.Comm, out *report) (err error) {
	g, err := newRig(ctx, path, c, b.device, b.kernel, b.sizes[len(b.sizes)-1])
	if err != nil {
		return err
	}
	defer g.arena.freeInto(&err)
	table, err := g.describe()
	if err == nil && g.rank == 0 {
		err = out.note(table)
	}
	if err != nil {
		return err
	}
	var cells []modelRow
	for _, p := range b.placements {
		for _, size := range b.sizes {
			r, err := g.measure(ctx, p, size, b.cell)
			if err == nil && g.rank == 0 {
				cells = append(cells, r)
				err = out.add(r)
			}
			if err != nil {
				return fmt.Errorf("%v path, %v placement, %s: %w", path, p, figures.Size(size), err)
			}
		}
	}
	if g.rank != 0 {
		return nil
	}
	return out.note(summarise(cells))
}
