package bench

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// These are the parameters of peers/mpi_reduce_bench.c. The comparison is fair only while the
// two agree.
const (
	batches      = 7
	defaultBatch = "30ms"
	batchUsage   = "about how long each of the 7 batches of a figure takes, as a `time`"
)

// A loop makes some calls back to back, and returns once they are complete.
type loop func(calls int) error

// A timer runs one batch of a loop, and returns the seconds per call.
type timer func(l loop, calls int) (float64, error)

func timeAlone(l loop, calls int) (float64, error) {
	start := time.Now()
	err := l(calls)
	return time.Since(start).Seconds() / float64(calls), err
}

// timeTogether returns a timer that all of c's ranks must call. They start together, and all
// get the slowest rank's time, so they all make the same decisions from it.
func timeTogether(ctx context.Context, c *comm.Comm) timer {
	seconds := make([]float64, 1)
	slowest := accel.Host(seconds)
	return func(l loop, calls int) (_ float64, err error) {
		if err = collective.Barrier(ctx, c); err != nil {
			return 0, err
		}
		if seconds[0], err = timeAlone(l, calls); err != nil {
			return 0, err
		}
		err = collective.Allreduce(ctx, c, slowest, slowest, reduce.Max)
		return seconds[0], err
	}
}

// measure returns the seconds per call. It warms up by doubling the calls until they take
// half a batch, and then takes the median of batches of twice as many.
func measure(t timer, l loop, batch time.Duration) (float64, error) {
	debug.FreeOSMemory() // or the collector and the scavenger would work during the batches
	calls := 1
	for ; ; calls *= 2 {
		mean, err := t(l, calls)
		if err != nil {
			return 0, err
		}
		if mean*float64(calls) >= batch.Seconds()/2 {
			break
		}
	}
	means := make([]float64, batches)
	for i := range means {
		var err error
		if means[i], err = t(l, 2*calls); err != nil {
			return 0, err
		}
	}
	return figures.Median(means), nil
}

// micros converts seconds to microseconds, to a tenth of a nanosecond.
func micros(seconds float64) float64 { return figures.Rounded(seconds * 1e6) }

// gigabytesPerSecond counts a gigabyte as 10^9 bytes.
func gigabytesPerSecond(bytes, seconds float64) float64 {
	return figures.Rounded(bytes / seconds / 1e9)
}
