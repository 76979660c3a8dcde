package metrics_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// BenchmarkOverhead times an allreduce of 16 KiB between two ranks in short batches, with the
// meter off and on by turns. All figures are medians, the overhead that of neighbouring batches.
func BenchmarkOverhead(b *testing.B) {
	const batch, count = 100, 4 << 10
	for _, memory := range []string{"slice", "shared"} {
		b.Run(memory, func(b *testing.B) {
			var off, on, overhead []float64
			ranktest.Run(b, 2, comm.Config{Transport: "shm"}, func(ctx context.Context, c *comm.Comm) (err error) {
				both := accel.Host(make([]float32, 2*count))
				if memory == "shared" {
					if both, err = comm.Alloc[float32](c, 2*count); err != nil {
						return err
					}
				}
				dst, src := both.Slice(0, count), both.Slice(count, 2*count)
				m := &(*communicator.Comm)(c).Group().Job.Meter
				for i := range b.N {
					var took [2]float64
					for _, state := range [...]int{i % 2, 1 - i%2} {
						[...]func(){m.Stop, m.Start}[state]()
						began := time.Now()
						for range batch {
							if err := collective.Allreduce(ctx, c, dst, src, reduce.Sum); err != nil {
								return err
							}
						}
						took[state] = float64(time.Since(began)) / batch
					}
					if c.Rank() == 0 {
						off, on, overhead = append(off, took[0]), append(on, took[1]), append(overhead, 100*(took[1]/took[0]-1))
					}
				}
				return both.Free()
			})
			b.ReportMetric(0, "ns/op")
			for unit, values := range map[string][]float64{"off-ns/call": off, "on-ns/call": on, "overhead-%": overhead} {
				if slices.Sort(values); len(values) > 0 {
					b.ReportMetric(values[len(values)/2], unit)
				}
			}
		})
	}
}
