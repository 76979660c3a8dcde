package metrics_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// BenchmarkOverhead times an allreduce of 16 KiB between two ranks in short batches, with the
// meter off and on by turns. So that a busy machine does not hide the cost, the figures are
// the means of the fastest hundredth of the pairs of batches.
func BenchmarkOverhead(b *testing.B) {
	const batch, count = 40, 4 << 10
	for _, memory := range []string{"slice", "shared"} {
		b.Run(memory, func(b *testing.B) {
			var pairs [][2]float64 // nanoseconds a call, off and on
			ranktest.Run(b, 2, comm.Config{Transport: "shm"}, func(ctx context.Context, c *comm.Comm) (err error) {
				both := accel.Host(make([]float32, 2*count))
				if memory == "shared" {
					if both, err = comm.Alloc[float32](c, 2*count); err != nil {
						return err
					}
				}
				dst, src := both.Slice(0, count), both.Slice(count, 2*count)
				m := opaque.Unwrap(c).Env().Meter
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
						pairs = append(pairs, took)
					}
				}
				return both.Free()
			})
			slices.SortFunc(pairs, func(p, q [2]float64) int { return cmp.Compare(p[0]+p[1], q[0]+q[1]) })
			pairs = pairs[:(len(pairs)+99)/100]
			var off, on float64
			for _, p := range pairs {
				off, on = off+p[0]/float64(len(pairs)), on+p[1]/float64(len(pairs))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(off, "off-ns/call")
			b.ReportMetric(on, "on-ns/call")
			b.ReportMetric(100*(on/off-1), "overhead-%")
		})
	}
}
