package cluster

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"math"
	"path/filepath"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/meter/tracing/tracetest"
	"github.com/gompirun/gompi/reduce"
)

var traceDir = flag.String("traces", "", "a directory in which to keep the traces of the job with a slow rank")

const slowRank, slowSteps = 3, 20

// trainSlowly imitates the steps of training, in which one rank takes three times as long to compute.
func trainSlowly(ctx context.Context, world *comm.Comm) error {
	host, err := world.SplitByHost(ctx)
	batch, gradients := accel.Host(make([]float32, 1<<20)), accel.Host(make([]float32, 1<<18))
	for step := 0; step < slowSteps && err == nil; step++ {
		err = collective.Bcast(ctx, host, batch, 0)
		time.Sleep(10 * time.Millisecond)
		if world.Rank() == slowRank {
			time.Sleep(20 * time.Millisecond)
		}
		err = errors.Join(err, collective.Allreduce(ctx, world, gradients, gradients, reduce.Sum))
	}
	return errors.Join(err, world.Close())
}

// withOwnClock runs its arguments with a monotonic clock that is a thousand seconds further ahead on each host.
const withOwnClock = `case $(hostname) in ls1) ahead=1000;; ls2) ahead=2000;; *) ahead=0;; esac; exec unshare --time --monotonic $ahead "$@"`

func TestTheSummaryNamesASlowRankAndTheTraceAlignsTheHosts(t *testing.T) {
	inLab(t)
	program := []string{"sh", "-c", withOwnClock, "sh", self, "rank", "slow"}
	for name, launcher := range map[string]func(path string) []string{
		"gompirun": func(path string) []string {
			return []string{gompirun, "-H", "lsh:2,ls1:2,ls2:2", "--trace", path, "--summary"}
		},
		"srun": func(path string) []string {
			return []string{"env", "GOMPI_TRACE=" + path, "GOMPI_SUMMARY=1", "srun", "--mpi=pmi2", "-N", "3", "--ntasks-per-node", "2"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(cmp.Or(*traceDir, t.TempDir()), name+".json")
			r := start(t, append(launcher(path), program...)...)
			r.ends(0, "WAITED ITSELF\n3     ls")
			t.Logf("\n%s", &r.stderr)
			expectAligned(t, tracetest.Read(t, path))
		})
	}
}

// expectAligned checks that no rank's allreduce ends before that of another has begun.
func expectAligned(t *testing.T, trace *tracetest.Trace) {
	blamed := 0
	for step := range slowSteps {
		lastBegin, firstEnd := 0.0, math.Inf(1)
		for rank := range trace.About.Ranks {
			e := trace.Named(rank, "allreduce")[step]
			lastBegin, firstEnd = max(lastBegin, e.Time), min(firstEnd, e.End())
			if e.Args.WaitedFor == "rank 3" {
				blamed++
			}
		}
		if firstEnd+2*trace.About.ClockUncertainty < lastBegin {
			t.Errorf("allreduce %d ends at %v µs on one rank, and begins at %v µs on another", step, firstEnd, lastBegin)
		}
	}
	if blamed < 5*slowSteps/2 {
		t.Errorf("only %d calls have waited for the slow rank", blamed)
	}
}
