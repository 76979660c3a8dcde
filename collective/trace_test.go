package collective_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime/trace"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/meter/tracing/tracetest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// traced runs a job with GOMPI_TRACE, and returns its trace.
func traced(t *testing.T, j ranktest.Job, body ranktest.Body) *tracetest.Trace {
	path := filepath.Join(t.TempDir(), "job.json")
	t.Setenv("GOMPI_TRACE", path)
	j.Run(t, body)
	return tracetest.Read(t, path)
}

// awaitWaiting returns once a rank of this process has been waiting in a call for some time.
func awaitWaiting(other *comm.Comm) {
	for len(opaque.Unwrap(other).Env().Control.Unfinished(0)) == 0 {
		time.Sleep(time.Millisecond)
	}
}

func TestATraceHasEachCallWithItsRouteAndForWhomItWaited(t *testing.T) {
	const name = `a "sum"</b>` + "\n"
	add := reduce.Func(name, func(dst, x, y []int32) {
		for i := range dst {
			dst[i] = x[i] + y[i]
		}
	})
	worlds, routes := make([]*comm.Comm, 4), make([]comm.Route, 4)
	got := traced(t, ranktest.Job{Ranks: 4, Hosts: []string{"a", "a", "b", "b"}}, func(ctx context.Context, c *comm.Comm) error {
		worlds[c.Rank()] = c
		local, err := c.SplitByHost(ctx)
		if err != nil {
			return err
		}
		for rank := 0; rank < 3 && c.Rank() == 3; rank++ {
			awaitWaiting(worlds[rank])
		}
		x := accel.Host(make([]int32, 300))
		err = collective.Allreduce(ctx, c, x, x, add)
		routes[c.Rank()] = c.LastRoute()
		return errors.Join(err, collective.Bcast(ctx, local, x, 1))
	})
	for rank, route := range routes {
		e, want := got.Only(t, rank, "allreduce"), tracetest.Args{
			Seq: 3, Bytes: 1200, Type: "int32", Op: name, Transport: "tcp", Algorithm: route.Algorithm, Operator: "host", WaitedFor: "rank 3",
		}
		want.Waited = e.Args.Waited
		if rank == 3 {
			want.WaitedFor = "nobody"
		}
		if e.Args != want || e.Track != "world" {
			t.Errorf("rank %d has %+v, want %+v", rank, e, want)
		}
		if e := got.Only(t, rank, "bcast"); e.Track != []string{"world/1:0", "world/1:2"}[rank/2] || e.Args.Transport != "shm" {
			t.Errorf("rank %d has %+v", rank, e)
		}
	}
	if got.About.Calls != 4*4 || got.About.Dropped != 0 || got.About.Incomplete != nil {
		t.Errorf("the trace says %+v", got.About)
	}
}

func TestATraceSaysForWhomARootWaitedThatWasAhead(t *testing.T) {
	const depth, runs = 512, 600 // of the plan's queue, and more than that
	worlds := make([]*comm.Comm, 2)
	got := traced(t, ranktest.Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) error {
		worlds[c.Rank()] = c
		p, err := collective.PlanBcast(c, accel.Host(make([]int32, 4)), 0)
		if err == nil {
			err = p.Bind(ctx)
		}
		if err == nil && c.Rank() == 1 {
			awaitWaiting(worlds[0])
		}
		for i := 0; i < runs && err == nil; i++ {
			err = p.Run(ctx)
		}
		return errors.Join(err, collective.Barrier(ctx, c))
	})
	heldUp := func(e tracetest.Event) bool { return e.Args.WaitedFor == "rank 1" && e.Args.Waited > e.Duration/2 }
	if calls := got.Named(0, "bcast"); len(calls) != runs || !heldUp(calls[depth]) {
		t.Errorf("the root has %d runs, and the first that found the queue full is %+v", len(calls), calls[min(depth, len(calls)-1)])
	}
}

func TestATraceSaysForWhomMessagesWaited(t *testing.T) {
	worlds, first := make([]*comm.Comm, 3), make(chan comm.Request, 1)
	got := traced(t, ranktest.Job{Ranks: 3}, func(ctx context.Context, world *comm.Comm) error {
		worlds[world.Rank()] = world
		c, err := world.Split(ctx, 0, -world.Rank()) // so that members are not ranks
		if err != nil {
			return err
		}
		x, y := accel.Host(make([]byte, 10)), accel.Host(make([]byte, 10))
		switch world.Rank() {
		case 1:
			awaitWaiting(worlds[0])
			return comm.Send(ctx, c, x.Slice(0, 7), 2, 5)
		case 2:
			<-(<-first).Done()
			return comm.Send(ctx, c, x, 2, 6)
		}
		early, earlyErr := comm.StartRecv(c, x, 1, 5)
		late, lateErr := comm.StartRecv(c, y, comm.AnySource, 6)
		first <- early
		return errors.Join(earlyErr, lateErr, comm.WaitAll(ctx, early, late))
	})
	if a := got.Only(t, 1, "send").Args; a.Peer != 0 || a.Tag != 5 || a.Bytes != 7 || a.Transport != "shm" {
		t.Errorf("the send has %+v", a)
	}
	if e := got.Only(t, 0, "wait"); e.Args.WaitedFor != "rank 2" || len(got.Named(0, "startrecv")) != 2 {
		t.Errorf("the wait is %+v", e)
	}
}

func TestATraceHasTheModelsEstimatesAndRunsOnDevices(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		got := traced(t, ranktest.Job{Ranks: 2}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			x, err := accel.Alloc[float32](d, 1<<16)
			if err != nil {
				return err
			}
			s, streamErr := d.NewStream()
			p, planErr := collective.PlanAllreduce(c, x, x, reduce.Max)
			return errors.Join(streamErr, planErr, collective.Allreduce(ctx, c, x, x, reduce.Sum), collective.Barrier(ctx, c),
				p.Bind(ctx), p.Enqueue(s), s.Sync(ctx), p.Close())
		}))
		calls := got.Named(1, "allreduce")
		if len(calls) != 2 {
			t.Fatalf("the allreduces are %+v", calls)
		}
		if a := calls[0].Args; a.Operator != "device" || a.HostEstimate <= 0 || a.DeviceEstimate <= 0 {
			t.Errorf("the blocking call has %+v", a)
		}
		if a := got.Only(t, 1, "barrier").Args; a.HostEstimate != 0 || a.DeviceEstimate != 0 {
			t.Errorf("the barrier has %+v", a)
		}
		if e := calls[1]; e.Category != "queued" || e.Track != "world/plan3" || e.Args.Op != "Max" || e.Args.Operator != "device" || e.Args.Bytes != 4<<16 {
			t.Errorf("the bound run is %+v", e)
		}
	}, driver.Guards)
}

func TestATraceIsBoundedAndHasTheLastCall(t *testing.T) {
	const calls = 5000
	t.Setenv("GOMPI_TRACE_CALLS", "100")
	got := traced(t, ranktest.Job{Ranks: 2}, func(ctx context.Context, c *comm.Comm) (err error) {
		for i := 0; i < calls && err == nil; i++ {
			err = collective.Barrier(ctx, c)
		}
		return err
	})
	barriers, dropped := got.Named(1, "barrier"), 0
	for _, gap := range got.Named(1, "calls dropped") {
		dropped += gap.Args.Dropped
	}
	if len(barriers) != 50 || barriers[0].Args.Seq != 1 || barriers[49].Args.Seq != calls || dropped != calls-50 || got.About.Dropped != 2*dropped {
		t.Errorf("rank 1 has %d calls and has dropped %d, and the trace says %+v", len(barriers), dropped, got.About)
	}
}

func TestTheTraceIsWrittenBeforeAnyRanksFailingCallReturns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.json")
	t.Setenv("GOMPI_TRACE", path)
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]int, 1+c.Rank()))
		err := ranktest.Says(collective.Allreduce(ctx, c, x, x, reduce.Sum), comm.ErrMismatch)
		if c.Rank() == 1 {
			err = errors.Join(err, os.Link(path, path+".then"))
		}
		return err
	})
	e := tracetest.Read(t, path+".then").Only(t, 1, "allreduce (failed)")
	if want := "rank 1 passed 2 elements, rank 0 passed 1: collective calls do not match"; e.Args.Error != want {
		t.Errorf("the error is %q, want %q", e.Args.Error, want)
	}
}

func TestEachJobOfAProcessHasATraceOfItsOwn(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GOMPI_TRACE", filepath.Join(dir, "job.json"))
	for i, name := range []string{"job.json", "job.2.json"} {
		if err := comm.Run(t.Context(), i+1, comm.Config{}, collective.Barrier); err != nil {
			t.Fatal(err)
		}
		tracetest.Read(t, filepath.Join(dir, name)).Only(t, i, "barrier")
	}
}

func TestInitFailsIfTheTraceCannotBeWritten(t *testing.T) {
	t.Setenv("GOMPI_TRACE", filepath.Join(t.TempDir(), "none", "job.json"))
	if err := ranktest.Says(comm.Run(t.Context(), 2, comm.Config{}, collective.Barrier), os.ErrNotExist, "cannot write the trace"); err != nil {
		t.Error(err)
	}
}

func TestCallsAreRegionsOfGosExecutionTrace(t *testing.T) {
	var recorded bytes.Buffer
	if err := trace.Start(&recorded); err != nil {
		t.Skip(err) // the test binary is being traced
	}
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x, y, peer := accel.Host([]int{1}), accel.Host([]int{1}), 1-c.Rank()
		r, err := comm.StartRecv(c, y, peer, 0)
		return errors.Join(err, comm.Send(ctx, c, x, peer, 0), comm.WaitAll(ctx, r), collective.Scan(ctx, c, x, x, reduce.Sum))
	})
	trace.Stop()
	for _, name := range []string{"gompi.startrecv", "gompi.send", "gompi.wait", "gompi.scan"} {
		if !bytes.Contains(recorded.Bytes(), []byte(name)) {
			t.Errorf("there is no region %s", name)
		}
	}
}

func TestARankThatPausesSendsAllItsShortCalls(t *testing.T) {
	const calls = 10_000
	path := filepath.Join(t.TempDir(), "job.json")
	t.Setenv("GOMPI_TRACE", path)
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		for i := 0; i < calls && err == nil; i++ {
			err = collective.Barrier(ctx, c)
		}
		for err == nil && len(tracetest.Read(t, path).Named(0, "barrier")) < calls {
			time.Sleep(20 * time.Millisecond)
			err = ctx.Err()
		}
		return err
	})
}
