package bench

import (
	"context"
	"errors"
	"flag"
	"slices"
	"strconv"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/reduce"
)

// startForm is Start followed by Wait. Only a halo has it.
const startForm form = "start"

// maxSide keeps a cube of float64 within maxSize.
const maxSide = 1290

// haloBench times the exchange of a halo of width 1 around a cube of float64, as peers/mpi_halo_bench.c does.
type haloBench struct {
	*options
	job               jobOptions
	side, axis        int
	periodic, produce bool
	form              form
	device            deviceName
	batch             time.Duration
}

func (b *haloBench) declare(f *flag.FlagSet) {
	b.job.declare(f)
	single(f, &b.side, "side", "64", "the `number` of cells along each side of a rank's cube", wholeNumber(1, maxSide))
	single(f, &b.axis, "axis", "0", "the `axis` along which the ranks lie: 0, 1 or 2", wholeNumber(0, 2))
	f.BoolVar(&b.periodic, "periodic", false, "make all three axes wrap around")
	f.BoolVar(&b.produce, "produce", false, "rewrite the field and call a barrier before every exchange, without timing them")
	single(f, &b.form, "form", blockingForm.String(), "the `form`: blocking for Exchange, or start for Start and Wait", oneOf(blockingForm, startForm))
	single(f, &b.device, "device", "", "put the field on this `device`: "+deviceUsage+", or :rank for one each", parseDevice)
	single(f, &b.batch, "batch", defaultBatch, batchUsage, parseDuration)
}

func (b *haloBench) prepare() (int, error) {
	if b.produce && b.device.backend != "" {
		return 0, errors.New("-produce rewrites a field on the host: leave out -device")
	}
	return 1, b.job.prepare()
}

func (b *haloBench) run(ctx context.Context, out *report) error {
	if !b.job.isRank {
		return b.job.runJob(ctx, b.job.ranks, b.args, nil, out, func(line []byte) error {
			return decoded(line, func(r haloRow) error { return out.add(r) })
		})
	}
	return b.asRank(ctx, comm.Config{}, "halo", func(c *comm.Comm) error {
		seconds, err := b.time(ctx, c)
		if err != nil || c.Rank() != 0 {
			return err
		}
		return out.add(haloRow{c.Size(), b.side, b.axis, b.periodic, b.produce, b.form, 8 * b.side * b.side * b.side, micros(seconds)})
	})
}

// time returns the seconds of one exchange, and checks the field afterwards. The grid and the field last until the rank ends.
func (b *haloBench) time(ctx context.Context, c *comm.Comm) (float64, error) {
	dims := []int{1, 1, 1}
	dims[b.axis] = c.Size()
	g, err := grid.New(ctx, c, dims, []bool{b.periodic, b.periodic, b.periodic})
	if err != nil {
		return 0, err
	}
	host := accel.Host(b.cells(g, false))
	field, err := b.place(host, c.Rank())
	if err != nil {
		return 0, err
	}
	halo, err := grid.NewHalo(g, field, []int{b.side, b.side, b.side}, 1)
	if err != nil {
		return 0, err
	}
	exchange := func() error {
		if b.form == blockingForm {
			return halo.Exchange(ctx)
		}
		request, err := halo.Start()
		if err != nil {
			return err
		}
		return request.Wait(ctx)
	}
	// The first batch warms up, and the second gives the number of calls in the others.
	const warmUps, leastCalls = 2, 3
	times, calls := make([]float64, warmUps+batches), leastCalls
	for i := range times {
		var whole float64
		times[i], whole, err = b.timeBatch(ctx, c, field, exchange, calls)
		if err != nil {
			return 0, err
		}
		if i == warmUps-1 {
			calls += int(b.batch.Seconds() / whole)
		}
	}
	if b.device.backend != "" {
		err = accel.Copy(host, field)
	}
	if err == nil && !slices.Equal(host.Elems(), b.cells(g, true)) {
		err = errors.New("wrong result")
	}
	return figures.Median(times[warmUps:]), errors.Join(err, g.Close())
}

// place returns the field on the host, or a copy of it on the device.
func (b *haloBench) place(host accel.Buffer[float64], rank int) (accel.Buffer[float64], error) {
	if b.device.backend == "" {
		return host, nil
	}
	device, err := b.device.open(rank)
	if err != nil {
		return host, err
	}
	field, err := accel.Alloc[float64](device, host.Len())
	if err != nil {
		return host, err
	}
	return field, accel.Copy(field, host)
}

// timeBatch returns the slowest rank's seconds for one call, without and with the produce step.
func (b *haloBench) timeBatch(ctx context.Context, c *comm.Comm, field accel.Buffer[float64], exchange func() error, calls int) (timed, whole float64, err error) {
	err = collective.Barrier(ctx, c)
	began, untimed := time.Now(), time.Duration(0)
	for i := 0; i < calls && err == nil; i++ {
		if b.produce {
			untimed -= time.Since(began)
			scale(field.Elems(), 1)
			err = collective.Barrier(ctx, c)
			untimed += time.Since(began)
		}
		if err == nil {
			err = exchange()
		}
	}
	all := time.Since(began)
	took := []float64{(all - untimed).Seconds() / float64(calls), all.Seconds() / float64(calls)}
	if err == nil {
		err = collective.Allreduce(ctx, c, accel.Host(took), accel.Host(took), reduce.Max)
	}
	return took[0], took[1], err
}

// scale is not inlined, or the compiler would drop a multiplication by 1.
//
//go:noinline
func scale(cells []float64, factor float64) {
	for i := range cells {
		cells[i] *= factor
	}
}

// cells returns a cube with its halo, where each cell has its index in the whole array, or -1 past the edge. Before an
// exchange, all of the halo is -1.
func (b *haloBench) cells(g *grid.Grid, exchanged bool) []float64 {
	n := b.side
	dims, coords, all := g.Dims(), g.Coords(), make([]float64, (n+2)*(n+2)*(n+2))
	for cell := range all {
		index, known := 0, true
		for axis, local := range [...]int{cell / (n + 2) / (n + 2), cell / (n + 2) % (n + 2), cell % (n + 2)} {
			length, at := dims[axis]*n, coords[axis]*n+local-1
			known = known && (exchanged || local >= 1 && local <= n) && (b.periodic || at >= 0 && at < length)
			index = index*length + (at+length)%length
		}
		all[cell] = -1
		if known {
			all[cell] = float64(index)
		}
	}
	return all
}

type haloRow struct {
	Ranks    int     `json:"ranks"`
	Side     int     `json:"side"`
	Axis     int     `json:"axis"`
	Periodic bool    `json:"periodic"`
	Produce  bool    `json:"produce"`
	Form     form    `json:"form,omitempty"` // unless it is blocking
	Bytes    int     `json:"bytes"`          // of a rank's cube
	Micros   float64 `json:"us"`
}

func (r haloRow) cells() []cell {
	return []cell{
		{"ranks", 5, strconv.Itoa(r.Ranks)}, {"side", 4, strconv.Itoa(r.Side)}, {"axis", 4, strconv.Itoa(r.Axis)},
		{"periodic", -8, strconv.FormatBool(r.Periodic)}, {"µs", 9, figures.Short(r.Micros)},
	}
}
