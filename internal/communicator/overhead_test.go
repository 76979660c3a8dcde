package communicator_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// BenchmarkRecorder times an allreduce of 8 bytes without and with the flight recorder.
func BenchmarkRecorder(b *testing.B) {
	compareBatches(b, 2, 200, func(c *communicator.Comm) func(bool) { return c.SetRecorded })
}

// BenchmarkTracing times an allreduce of 16 KiB without and with the trace.
func BenchmarkTracing(b *testing.B) {
	b.Setenv("GOMPI_TRACE", filepath.Join(b.TempDir(), "trace.json"))
	b.Setenv("GOMPI_TRACE_CALLS", "1000") // so that the first calls, which are all reported, are few of those timed
	compareBatches(b, 4<<10, 40, (*communicator.Comm).TraceSwitch)
}

// compareBatches switches something off and on between short batches of one job, whose speed may change from second to second. It
// reports the medians, and the overhead in the fastest tenth of the pairs of batches.
func compareBatches(b *testing.B, count, batch int, newSwitch func(*communicator.Comm) func(on bool)) {
	var pairs [][2]float64 // nanoseconds a call, off and on
	ranktest.Run(b, 2, comm.Config{Transport: "shm"}, func(_ context.Context, c *comm.Comm) error {
		ctx, set := context.Background(), newSwitch(opaque.Unwrap(c))
		dst, src := accel.Host(make([]float32, count)), accel.Host(make([]float32, count))
		defer set(true)
		for i := range b.N {
			var took [2]float64
			for _, state := range [...]int{i % 2, 1 - i%2} {
				set(state == 1)
				began := time.Now()
				for range batch {
					if err := collective.Allreduce(ctx, c, dst, src, reduce.Sum); err != nil {
						return err
					}
				}
				took[state] = float64(time.Since(began)) / float64(batch)
			}
			if c.Rank() == 0 {
				pairs = append(pairs, took)
			}
		}
		return nil
	})
	median := func(pairs [][2]float64, state int) float64 {
		times := make([]float64, len(pairs))
		for i, p := range pairs {
			times[i] = p[state]
		}
		slices.Sort(times)
		return times[len(times)/2]
	}
	slices.SortFunc(pairs, func(p, q [2]float64) int { return int(1000 * (p[0] + p[1] - q[0] - q[1])) })
	fastest := pairs[:(len(pairs)+9)/10]
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(pairs, 0), "off-ns/call")
	b.ReportMetric(100*(median(pairs, 1)/median(pairs, 0)-1), "overhead-%")
	b.ReportMetric(median(fastest, 0), "fastest-off-ns/call")
	b.ReportMetric(100*(median(fastest, 1)/median(fastest, 0)-1), "fastest-overhead-%")
}

func TestATracedLoopLooksUpEachOfItsShapesOnce(t *testing.T) {
	t.Setenv("GOMPI_TRACE", filepath.Join(t.TempDir(), "trace.json"))
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		x := accel.Host(make([]float32, 4<<10))
		for range 5 {
			err = errors.Join(err, collective.Allreduce(ctx, c, x, x, reduce.Sum), collective.Bcast(ctx, c, x, 0), collective.Barrier(ctx, c))
		}
		if n := opaque.Unwrap(c).ShapeLookups(); n != 3 {
			t.Errorf("15 calls of 3 shapes have taken %d lookups", n)
		}
		return err
	})
}

func TestOnlyACallOnPlainSlicesSkipsTheHolds(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, func(_ context.Context, c *comm.Comm) error {
		slice := accel.Host(make([]float32, 2))
		shared, err := comm.Alloc[float32](c, 2)
		plain, owned := *opaque.Unwrap(&slice), *opaque.Unwrap(&shared)
		for i, args := range []call.Call{{Dst: plain, Src: plain}, {Dst: owned, Src: plain}, {Dst: plain, Src: owned}, {Group: new(call.Group)}} {
			if args.NeedsHold() != (i > 0) {
				t.Errorf("call %d needs a hold: %v", i, args.NeedsHold())
			}
		}
		return errors.Join(err, shared.Free())
	})
}
