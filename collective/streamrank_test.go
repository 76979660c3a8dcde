package collective_test

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// streamPatience is how long a rank waits for its streams before it calls that a hang.
const streamPatience = 60 * time.Second

// A streamRank is a process with a device and a stream. Its first error ends it, since closing
// a device would wait for streams that may be held.
type streamRank struct {
	ctx context.Context
	c   *comm.Comm
	d   *accel.Device
	s   *accel.Stream
}

func (r streamRank) check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(fmt.Sprintf("rank %d: %v", r.c.Rank(), err))
	}
}

// onStreams runs body on each back end and transport, with a process for each rank.
func onStreams(t *testing.T, ranks int, body func(r streamRank), needs ...driver.Capability) {
	onStreamsOver(t, transports, ranks, body, needs...)
}

// amongNeighbours is onStreams for shared memory alone, and for devices that map each other's memory.
func amongNeighbours(t *testing.T, ranks int, body func(r streamRank)) {
	onStreamsOver(t, transports[:1], ranks, body, driver.Sharing)
}

func onStreamsOver(t *testing.T, configs []comm.Config, ranks int, body func(r streamRank), needs ...driver.Capability) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, configs, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "device"
			ranktest.Job{Ranks: ranks, Config: cfg}.Spawn(t, withStream(open, ranktest.First, body))
		})
	}, needs...)
}

// withStream returns the body of a rank that runs once all have opened their devices.
func withStream(open ranktest.Opener, pick func(rank int) int, body func(r streamRank)) ranktest.Body {
	return ranktest.OnDevice(open, pick, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		// Not a deadline, since a call into the driver may be what hangs.
		defer time.AfterFunc(streamPatience, func() {
			debug.SetTraceback("all")
			panic("the rank hangs")
		}).Stop()
		s, err := d.NewStream()
		if err == nil {
			err = meet(ctx, c)
		}
		if err == nil {
			body(streamRank{ctx, c, d, s})
		}
		return err
	})
}

// meet is a barrier that takes no place in the order of collectives.
func meet(ctx context.Context, c *comm.Comm) (err error) {
	for by := 1; by < c.Size() && err == nil; by++ {
		_, err = comm.Sendrecv(ctx, c, ints{}, (c.Rank()+c.Size()-by)%c.Size(), 98, ints{}, (c.Rank()+by)%c.Size(), 98)
	}
	return err
}

// filled returns device memory with n copies of a value.
func (r streamRank) filled(n int, value int32) ints {
	x, err := accel.Alloc[int32](r.d, n)
	r.check(err, accel.Fill(x, value))
	return x
}

func (r streamRank) onDevice(values []int32) (ints, error) {
	x := r.filled(len(values), 0)
	return x, accel.Copy(x, accel.Host(values))
}

// pooled is filled in the stream's order.
func (r streamRank) pooled(n int, value int32) ints {
	x, err := accel.AllocAsync[int32](r.s, n)
	r.check(err, accel.FillAsync(r.s, x, value))
	return x
}

func (r streamRank) enqueueSum(dst, src ints) {
	p, err := collective.PlanAllreduce(r.c, dst, src, reduce.Sum)
	r.check(err, p.Enqueue(r.s), p.Close())
}

// finds waits for the stream, and checks that all of x is a value.
func (r streamRank) finds(x ints, want int32) {
	r.check(r.s.Sync(r.ctx))
	r.check(holds(x, stretched([]int32{want}, x.Len())...))
}

// inTurn has one rank do its part before the other begins its own.
func (r streamRank) inTurn(first int, early, late func()) {
	if r.c.Rank() == first {
		early()
		r.check(letGo(r.ctx, r.c))
		return
	}
	r.check(holdBack(r.ctx, r.c))
	late()
}

func (r streamRank) newStream() streamRank {
	var err error
	r.s, err = r.d.NewStream()
	r.check(err)
	return r
}

func (r streamRank) planSum(dst, src ints) *collective.Plan {
	p, err := collective.PlanAllreduce(r.c, dst, src, reduce.Sum)
	r.check(err)
	return p
}

func (r streamRank) boundSum(dst, src ints) *collective.Plan {
	p := r.planSum(dst, src)
	r.check(p.Bind(r.ctx))
	return p
}

func hasGraphs(d *accel.Device) bool { return opaque.Unwrap(d).Has(driver.Capture) }

func (r streamRank) capture(queue func() error) *accel.Graph {
	g, err := r.s.Capture(queue)
	r.check(err)
	return g
}

// onDriver calls the driver of the rank's stream as another library would.
func (r streamRank) onDriver(f func(driver.Stream) error) {
	o, err := opaque.Unwrap(r.s).Begin()
	r.check(err)
	s := o.Driver()
	o.End()
	r.check(f(s))
}

// freeInTheDriver does what cudaFree does: it waits for the held streams, and keeps other threads out meanwhile.
func (r streamRank) freeInTheDriver() {
	r.check(opaque.Unwrap(r.d).Driver(func(d driver.Device) error {
		a, err := d.Alloc(driver.DeviceMemory, 4<<20)
		if err != nil {
			return err
		}
		return d.Release(a)
	}))
}
