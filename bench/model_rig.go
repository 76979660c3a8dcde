package bench

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/cpuinfo"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// modes are the settings that a cell compares.
var modes = [...]string{settings.Host, settings.Device, settings.Auto}

// A rig is one rank's means to measure the cells of one path. It allocates each operand
// once, at the largest size, and a cell uses its start.
type rig struct {
	path        modelPath
	comm        *comm.Comm // nil for the local path
	rank, ranks int
	timer       timer
	device      *offload.Device
	kernel      *fold.Kernel
	want        []byte
	policies    [len(modes)]*offload.Policy

	arena    arena
	largest  int
	operands map[operandKey]offload.View
}

type operandKey struct {
	memory memory
	source int // or noSource
}

const noSource = -1

func newRig(ctx context.Context, path modelPath, c *comm.Comm, name deviceName, k *fold.Kernel, largest int) (*rig, error) {
	g := &rig{path: path, comm: c, ranks: 1, timer: timeAlone, kernel: k, largest: largest, operands: map[operandKey]offload.View{}}
	sources := 2
	if c != nil {
		g.rank, g.ranks, g.timer, sources = c.Rank(), c.Size(), timeTogether(ctx, c), c.Size()
	}
	g.want = expected(k, sources)
	level, err := settings.Log.Resolve("")
	if err != nil {
		return nil, err
	}
	for i, mode := range modes {
		g.policies[i] = offload.NewPolicy(mode, settings.Logger(level))
	}
	g.arena.device, err = name.open(g.rank)
	g.device = opaque.Unwrap(g.arena.device)
	return g, err
}

// describe returns the table that the estimates come from, measuring it if need be.
func (g *rig) describe() (tableNote, error) {
	table, err := g.device.Table()
	info := g.device.Info()
	return tableNote{
		Record: tableRecord, Path: g.path.String(), Device: g.device.String(), Name: info.Name, Driver: info.Driver,
		CPU: cpuinfo.CPU(), SIMD: fold.Active().String(), Threads: runtime.GOMAXPROCS(0), Sizes: costmodel.Sizes[:], Table: table,
	}, err
}

func (g *rig) operand(key operandKey, size int) (v offload.View, err error) {
	v, ok := g.operands[key]
	if !ok {
		if key.source == noSource {
			v, err = g.arena.destination(key.memory, g.largest)
		} else {
			v, err = g.arena.source(key.memory, g.largest, g.kernel, key.source)
		}
		if err != nil {
			return v, err
		}
		g.operands[key] = v
		runtime.GC() // now, and not during a batch
	}
	return v.Range(0, size), nil
}

// place returns the operands of a cell.
func (g *rig) place(p placement, size int) (dst offload.View, srcs []offload.View, err error) {
	keys := []operandKey{{p.other, noSource}, {p.src, g.rank}}
	if g.path == localPath {
		keys = []operandKey{{p.src, noSource}, {p.src, 0}, {p.other, 1}}
	}
	views := make([]offload.View, len(keys))
	for i, key := range keys {
		if views[i], err = g.operand(key, size); err != nil {
			return dst, nil, err
		}
	}
	return views[0], views[1:], nil
}

// under returns a loop of a cell's call under one policy, which notes its route.
func (g *rig) under(ctx context.Context, p *offload.Policy, dst offload.View, srcs []offload.View, route *comm.Route) loop {
	if g.path == localPath {
		return func(calls int) (err error) {
			var by offload.Side
			for ; calls > 0 && err == nil; calls-- {
				by, err = offload.Reduce(p, g.kernel, dst, srcs)
			}
			route.Operator = by.String()
			return err
		}
	}
	args := call{kind: coll.Allreduce, op: opOf(g.kernel), dst: dst, src: srcs[0]}
	l := recordRoute(elements[g.kernel.Type.Kind].collective(ctx, g.comm, args), g.comm, route)
	return func(calls int) error {
		// The timer's own collectives stay off the device, or they would turn it to
		// another process between batches.
		c := opaque.Unwrap(g.comm)
		c.SetPolicy(p)
		defer c.SetPolicy(g.policies[0])
		return l(calls)
	}
}

// measure checks and times one cell.
func (g *rig) measure(ctx context.Context, p placement, size int, budget time.Duration) (r modelRow, err error) {
	dst, srcs, err := g.place(p, size)
	if err != nil {
		return r, err
	}
	var routes [len(modes)]comm.Route
	var rivals [len(modes)]*timedLoop
	for i, policy := range g.policies {
		rivals[i] = &timedLoop{loop: g.under(ctx, policy, dst, srcs, &routes[i])}
		if rivals[i].cold, err = g.check(rivals[i].loop, dst); err != nil {
			return r, fmt.Errorf("offload %s: %w", modes[i], err)
		}
	}
	if err := interleave(g.timer, rivals[:], budget); err != nil {
		return r, err
	}

	m := g.device.Describe(g.kernel, dst, srcs)
	if g.path != localPath {
		m = g.device.DescribeRank(g.kernel, dst, srcs[0], costmodel.Medium(g.path), g.ranks)
		m.Slab, m.Network = modelSlab(g.ranks), opaque.Unwrap(g.comm).Env().Network()
		m.Isolated = !g.device.Has(driver.Sharing)
	}
	costs, err := g.device.Estimate(m)
	r = modelRow{
		Record: cellRecord, Path: g.path.String(), Ranks: g.ranks, Placement: p.name, Sources: m.Srcs, Destinations: m.Dsts,
		NetworkLatency: m.Network.Latency, NetworkByte: m.Network.Byte,
		Type: nameOf(g.kernel.Type.Kind), Op: nameOf(g.kernel.Code), Bytes: size,
		HostEstimate: micros(costs.Host), DeviceEstimate: micros(costs.Device),
	}
	for i, dst := range [...]*outcome{&r.Host, &r.Device, &r.Auto} {
		*dst = newOutcome(rivals[i].means, routes[i])
	}
	r.judge()
	return r, err
}

// check makes one call and returns its time. Every setting must give the bits of
// portable Go, and so those of the others.
func (g *rig) check(l loop, dst offload.View) (float64, error) {
	if err := overwrite(dst, poison); err != nil {
		return 0, err
	}
	seconds, err := g.timer(l, 1)
	if err != nil {
		return 0, err
	}
	return seconds, verify(dst, g.want, g.kernel)
}

// modelSlab returns the slab of a long allreduce on ranks that each have a host of their own.
func modelSlab(ranks int) int {
	const long = 1 << 30
	m := algorithm.NewMachine(algorithm.NetworkWith(usualLink), schedule.OnePerHost(ranks), schedule.MaxSlab)
	return m.Pipeline(m.Choose(settings.Direct, coll.Allreduce, long), coll.Allreduce, long).Slab
}
