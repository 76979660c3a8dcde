package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// timed runs two processes over each transport, and logs the figures that they print.
func timed(t *testing.T, body ranktest.Body) { timedOn(t, 2, body) }

func timedOn(t *testing.T, ranks int, body ranktest.Body) {
	for _, transport := range []string{"shm", "tcp"} {
		timedOver(t, transport, ranks, body)
	}
}

func timedOver(t *testing.T, transport string, ranks int, body ranktest.Body) {
	optIn(t, "GOMPI_TEST_TIMING")
	t.Run(transport, func(t *testing.T) {
		job := ranktest.Job{Ranks: ranks, Config: comm.Config{Transport: transport}}
		for _, o := range job.Outcomes(t, body, fmt.Sprint("GOMAXPROCS=", max(runtime.NumCPU()/2, 1))) {
			t.Log(strings.TrimSuffix(o.Output, "the rank has finished\n"))
			if o.Status > 0 {
				t.Fail()
			}
		}
	})
}

func within(what string, took, limit time.Duration) error {
	fmt.Printf("%s: %v\n", what, took)
	if took > limit {
		return fmt.Errorf("that is over %v", limit)
	}
	return nil
}

// asleepAfter is long enough for a waiting rank to stop spinning and sleep.
const asleepAfter = 700 * time.Millisecond

var waits = map[string]ranktest.Body{
	"collective": collective.Barrier,
	"any source": func(ctx context.Context, c *comm.Comm) error {
		_, err := comm.Recv(ctx, c, accel.Buffer[byte]{}, comm.AnySource, 0)
		return err
	},
}

func TestTimeToNoticeADeath(t *testing.T) {
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			timed(t, func(ctx context.Context, c *comm.Comm) error {
				err, start := collective.Barrier(ctx, c), time.Now()
				if c.Rank() == 1 {
					time.Sleep(asleepAfter)
					_ = unix.Kill(os.Getpid(), unix.SIGKILL) // or else the other's wait never ends
					time.Sleep(time.Minute)
				}
				return errors.Join(err, ranktest.Says(wait(ctx, c), comm.ErrPeerLost), within("noticed", time.Since(start)-asleepAfter, time.Second))
			})
		})
	}
}

// Rank 1 begins to wait either long before the death of rank 2, or just after it and with no link to that rank.
func TestTimeForEveryWaitAndPollToNoticeADeath(t *testing.T) {
	for _, w := range ranktest.Waits {
		for when, lifetime := range map[string]time.Duration{"during the wait": asleepAfter, "before any link": 0} {
			t.Run(w.Name+"/"+when, func(t *testing.T) {
				timedOn(t, 3, func(ctx context.Context, c *comm.Comm) error {
					start := time.Now() // all ranks leave Init at about the same time
					switch c.Rank() {
					case 0:
						return ranktest.Says(w.Assist(ctx, c, 1), comm.ErrPeerLost)
					case 2:
						time.Sleep(lifetime)
						_ = unix.Kill(os.Getpid(), unix.SIGKILL) // or else the other's wait never ends
						time.Sleep(time.Minute)
					}
					err := ranktest.Says(w.For(ctx, c, 2), comm.ErrPeerLost, "rank 2 has exited without Close")
					return errors.Join(err, within("noticed", time.Since(start)-lifetime, time.Second))
				})
			})
		}
	}
}

func TestTimeToNoticeAMismatch(t *testing.T) {
	timed(t, func(ctx context.Context, c *comm.Comm) error {
		// These two calls never meet on the board, because the element of the Bcast is too
		// large for it.
		type sheet [300 << 10]byte
		err, start := collective.Barrier(ctx, c), time.Now()
		if c.Rank() == 0 {
			err = errors.Join(err, collective.Barrier(ctx, c))
		} else {
			err = errors.Join(err, collective.Bcast(ctx, c, accel.Host(make([]sheet, 1)), 0))
		}
		return errors.Join(ranktest.Says(err, comm.ErrMismatch), within("noticed", time.Since(start), 2*time.Second))
	})
}

func processorTime() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestTimeOfWaitingAndOfCancelling(t *testing.T) {
	const waited = 3 * time.Second
	for name, wait := range waits {
		t.Run(name, func(t *testing.T) {
			timed(t, func(ctx context.Context, c *comm.Comm) error {
				err, start, used := collective.Barrier(ctx, c), time.Now(), processorTime()
				if c.Rank() == 1 {
					time.Sleep(waited + asleepAfter)
					return err
				}
				ctx, cancel := context.WithTimeout(ctx, waited)
				defer cancel()
				return errors.Join(
					err, ranktest.Says(wait(ctx, c), context.DeadlineExceeded),
					within("after the deadline", time.Since(start)-waited, 100*time.Millisecond),
					within("processor time in "+waited.String(), processorTime()-used, waited/20),
				)
			})
		})
	}
}

var garbage []*[64]byte

// The 99th percentile leaves out the moments in which the machine itself was busy.
func TestTimeThatACollectionWaits(t *testing.T) {
	timed(t, func(ctx context.Context, c *comm.Comm) (err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			for ctx.Err() == nil {
				garbage = append(garbage[:len(garbage)%5000], new([64]byte))
			}
		}()
		x, calls := accel.Host(make([]float32, 16<<20)), 0
		for more, start := true, time.Now(); more && err == nil; calls++ {
			part := x.Slice(0, x.Len()>>(calls%4*7))
			if err = collective.Allreduce(ctx, c, part, part, reduce.Sum); err == nil {
				more, err = collective.AllreduceValue(ctx, c, time.Since(start) < 5*time.Second, reduce.And)
			}
		}
		sample := []metrics.Sample{{Name: "/sched/pauses/stopping/gc:seconds"}}
		metrics.Read(sample)
		var pauses []float64
		for h, i := sample[0].Value.Float64Histogram(), 0; i < len(h.Counts); i++ {
			pauses = append(pauses, slices.Repeat(h.Buckets[i+1:i+2], int(h.Counts[i]))...)
		}
		at := func(i int) time.Duration { return time.Duration(pauses[i] * float64(time.Second)) }
		what := fmt.Sprintf("%d allreduces, %d stops of the world, the longest %v; 99th percentile", calls, len(pauses), at(len(pauses)-1))
		return errors.Join(err, within(what, at(len(pauses)*99/100), time.Millisecond))
	})
}

func TestTimeOfTheFirstDeviceCollective(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		timed(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			// A first run measures the model and caches it, so take the figure of a second.
			x, err := accel.Alloc[float32](d, 1<<20)
			err = errors.Join(err, accel.Fill(x, 1), collective.Barrier(ctx, c))
			start := time.Now()
			return errors.Join(err, collective.Allreduce(ctx, c, x, x, reduce.Sum), within("4 MiB", time.Since(start), 100*time.Millisecond))
		}))
	})
}

func TestTimeOfDupAndClose(t *testing.T) {
	timedOver(t, "shm", 2, func(ctx context.Context, c *comm.Comm) error {
		const calls = 1000
		times := make([]time.Duration, 15)
		for i := range times {
			start := time.Now()
			for range calls {
				dup, err := c.Dup(ctx)
				if err = errors.Join(err, dup.Close()); err != nil {
					return err
				}
			}
			times[i] = time.Since(start) / calls
		}
		slices.Sort(times)
		return within("the median batch", times[len(times)/2], 30*time.Microsecond)
	})
}

func TestTimeOfATestOnFourRanks(t *testing.T) {
	optIn(t, "GOMPI_TEST_TIMING")
	times := make([]time.Duration, 1000)
	t.Run("jobs", func(t *testing.T) {
		for i := range times {
			start := time.Now()
			commtest.Run(t, 4, func(t *testing.T, c *comm.Comm) {
				if err := collective.Barrier(t.Context(), c); err != nil {
					t.Error(err)
				}
			})
			times[i] = time.Since(start)
		}
	})
	first := times[0]
	slices.Sort(times)
	const limit = 50 * time.Millisecond
	if err := errors.Join(within("the first", first, limit), within("the median", times[len(times)/2], limit), within("the slowest", slices.Max(times), limit)); err != nil {
		t.Error(err)
	}
}
