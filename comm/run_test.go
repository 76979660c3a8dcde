package comm_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestJobsRunAtOnceWithTheirOwnSettings(t *testing.T) {
	needLinux(t)
	level := fold.Active()
	jobs, ctx := errgroup.WithContext(t.Context())
	var running atomic.Int32
	all := make(chan struct{})
	for _, cfg := range []comm.Config{{Transport: "shm"}, {Transport: "tcp"}, {Transport: "tcp", TLS: true, SIMD: "none"}} {
		jobs.Go(func() error {
			return comm.Run(ctx, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
				if running.Add(1) == 9 {
					close(all)
				}
				select {
				case <-all:
				case <-ctx.Done():
				}
				if label, _ := pprof.Label(ctx, "rank"); label != strconv.Itoa(c.Rank()) {
					return fmt.Errorf("the profiler's label is %q", label)
				}
				return sumsBy(cfg.Transport)(ctx, c)
			})
		})
	}
	if err := jobs.Wait(); err != nil || fold.Active() != level {
		t.Errorf("the error is %v, and the vector level has gone from %v to %v", err, level, fold.Active())
	}
}

func TestARankMayRunAJobOfItsOwn(t *testing.T) {
	err := comm.Run(t.Context(), 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(comm.Run(ctx, 3, comm.Config{Transport: "tcp"}, sumsBy("tcp")), collective.Barrier(ctx, c))
	})
	if err != nil {
		t.Error(err)
	}
}

func TestTheFirstFailureEndsTheOtherRanks(t *testing.T) {
	for name, test := range map[string]struct {
		fail   func(c *comm.Comm) error
		target error
		words  []string
	}{
		"error":          {func(*comm.Comm) error { return io.EOF }, io.EOF, []string{"rank 3: EOF"}},
		"panic":          {func(*comm.Comm) error { panic("oh") }, nil, []string{"rank 3: panic: oh", "run_test.go"}},
		"panic of error": {func(*comm.Comm) error { panic(io.EOF) }, io.EOF, []string{"rank 3: panic: EOF"}},
		"Goexit":         {func(*comm.Comm) error { runtime.Goexit(); return nil }, nil, []string{"rank 3", "Goexit"}},
		"Abort":          {func(c *comm.Comm) error { c.Abort(7); return nil }, nil, []string{"rank 3", "Abort with status 7"}},
	} {
		t.Run(name, func(t *testing.T) {
			others := make([]error, 3)
			err := comm.Run(t.Context(), 4, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
				// Ranks 0 and 1 wait on a communicator that rank 3 is not in, and without the context.
				pair, err := c.Split(ctx, c.Rank()/2, 0)
				if err == nil {
					err = collective.Barrier(ctx, c)
				}
				switch {
				case err != nil:
				case c.Rank() == 0:
					err = collective.Barrier(t.Context(), pair)
				case c.Rank() == 1:
					_, err = comm.Recv(t.Context(), pair, one(0), 0, 0)
				case c.Rank() == 2:
					<-ctx.Done()
					err = context.Cause(ctx)
				default:
					return test.fail(c)
				}
				others[c.Rank()] = err
				return err
			})
			if err := ranktest.Says(err, test.target, test.words...); err != nil {
				t.Error(err)
			}
			for rank, err := range others {
				if err := ranktest.Says(err, nil, "rank 3"); err != nil {
					t.Errorf("rank %d: %v", rank, err)
				}
			}
		})
	}
}

func TestAnErrorIsNotHiddenByTheCloseThatItsRankHasDeferred(t *testing.T) {
	err := comm.Run(t.Context(), 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() != 2 {
			return collective.Barrier(ctx, c)
		}
		defer func() { <-ctx.Done() }()
		defer c.Close()
		return io.EOF
	})
	if err := ranktest.Says(err, io.EOF, "rank 2: EOF"); err != nil {
		t.Error(err)
	}
}

func TestADeadlineDuringTheStartIsADeadline(t *testing.T) {
	for i := range 100 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*20*time.Microsecond)
		err := comm.Run(ctx, 2, comm.Config{}, func(ctx context.Context, _ *comm.Comm) error {
			<-ctx.Done()
			return ctx.Err()
		})
		cancel()
		if err := ranktest.Says(err, context.DeadlineExceeded); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	receive := func(ctx context.Context, c *comm.Comm) error {
		cancel()
		_, err := comm.Recv(ctx, c, one(0), 1-c.Rank(), 0)
		return err
	}
	for range 2 { // the second job's context has ended before it begins
		if err := ranktest.Says(comm.Run(ctx, 2, comm.Config{}, receive), context.Canceled); err != nil {
			t.Error(err)
		}
	}
}

func TestRunRefusesBadArguments(t *testing.T) {
	called := func(context.Context, *comm.Comm) error { return errors.New("f has been called") }
	ctx := t.Context()
	if err := errors.Join(ranktest.Says(comm.Run(ctx, 0, comm.Config{}, called), nil, "1 to 256 ranks, not 0"),
		ranktest.Says(comm.Run(ctx, 257, comm.Config{}, called), nil, "not 257"), ranktest.Says(comm.Run(ctx, 2, comm.Config{}, nil), nil, "nil"),
		ranktest.Says(comm.Run(ctx, 2, comm.Config{Transport: "pigeon"}, called), nil, "init", "pigeon")); err != nil {
		t.Error(err)
	}
}

func TestRanksOfOneProcessReadEachOthersDeviceMemoryInPlace(t *testing.T) {
	needLinux(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		gpu, err := open(0)
		if err != nil {
			t.Fatal(err)
		}
		const n = 1 << 20
		buffers := make([]accel.Buffer[int32], 3)
		for rank := range buffers {
			b, err := accel.Alloc[int32](gpu, n)
			if err = errors.Join(err, accel.Copy(b, accel.Host(slices.Repeat([]int32{1 << rank}, n)))); err != nil {
				t.Fatal(err)
			}
			buffers[rank] = b
		}
		before := opaque.Unwrap(gpu).Counters()
		err = comm.Run(t.Context(), len(buffers), comm.Config{Offload: "device"}, func(ctx context.Context, c *comm.Comm) error {
			mine := buffers[c.Rank()]
			if err := collective.Allreduce(ctx, c, mine, mine, reduce.Sum); err != nil {
				return err
			}
			_, err := comm.Sendrecv(ctx, c, mine.Slice(0, n/2), (c.Rank()+2)%3, 0, mine.Slice(n/2, n), (c.Rank()+1)%3, 0)
			return err
		})
		if after := opaque.Unwrap(gpu).Counters(); err != nil || after.Up != before.Up || after.Down != before.Down {
			t.Errorf("the error is %v, and the counters have gone from %+v to %+v", err, before, after)
		}
		for _, b := range buffers { // they outlive the job
			got := make([]int32, n)
			if err := errors.Join(accel.Copy(accel.Host(got), b), b.Free()); err != nil || slices.Min(got) != 7 || slices.Max(got) != 7 {
				t.Errorf("the sums are from %d to %d: %v", slices.Min(got), slices.Max(got), err)
			}
		}
		if err := gpu.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestRanksOfOneProcessEnqueue(t *testing.T) {
	needLinux(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		gpu, err := open(0) // so that it is opened only once
		if err != nil {
			t.Fatal(err)
		}
		defer gpu.Close()
		// The ranks' new streams get their hardware queues at the same moment, which in many rounds would give two the same one.
		for round := range 40 {
			bound := round%4 > 0
			ranktest.Run(t, 3, comm.Config{}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, gpu *accel.Device) error {
				s, streamErr := gpu.NewStream()
				x, allocErr := accel.Alloc[int32](gpu, 2)
				plan, planErr := collective.PlanAllreduce(c, x, x, reduce.Sum)
				err := errors.Join(streamErr, allocErr, planErr, accel.Copy(x, accel.Host([]int32{1, int32(c.Rank())})))
				if err == nil && bound {
					err = plan.Bind(ctx)
				}
				if err != nil {
					return err
				}
				got := make([]int32, 2)
				// Between the barriers, no rank makes a call that waits for all streams.
				err = errors.Join(collective.Barrier(ctx, c), plan.Enqueue(s), plan.Enqueue(s), s.Sync(ctx), collective.Barrier(ctx, c),
					accel.Copy(accel.Host(got), x), plan.Close(), x.Free(), s.Close())
				if err == nil && !slices.Equal(got, []int32{9, 9}) {
					err = fmt.Errorf("the sums are %v", got)
				}
				return err
			}))
		}
	})
}

func TestRanksOfOneProcessCannotWaitOnOneStream(t *testing.T) {
	needLinux(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Run(t, 2, comm.Config{}, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, gpu *accel.Device) error {
			shared, sharedErr := gpu.DefaultStream()
			own, ownErr := gpu.NewStream()
			plan, planErr := collective.PlanBarrier(c)
			turns, dupErr := c.Dup(ctx)
			err := errors.Join(sharedErr, ownErr, planErr, dupErr)
			for turn := 0; turn < 2 && err == nil; turn++ { // once a rank has waited for the stream, another may have it
				if c.Rank() == turn {
					err = errors.Join(plan.Enqueue(shared), collective.Barrier(ctx, turns), shared.Sync(ctx))
				} else {
					words := []string{fmt.Sprintf("rank %d is using this stream too", turn), "NewStream"}
					err = errors.Join(collective.Barrier(ctx, turns), ranktest.Says(plan.Enqueue(shared), nil, words...),
						ranktest.Says(comm.Enqueue(shared, comm.SendOp(c, one(0), turn, 0)), nil, words...), plan.Enqueue(own), own.Sync(ctx))
				}
				err = errors.Join(err, collective.Barrier(ctx, turns))
			}
			return errors.Join(err, own.Close())
		}))
	})
}
