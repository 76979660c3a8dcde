package comm_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// Each rank is a process, since the limits hold for all of one.

func TestALimitOnFileSizeIsNamedInTheWarning(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Config: comm.Config{Transport: "auto", Log: "warn"}, Adjust: func(int, *ranktest.Rank) {
		limitstest.Lower(t, syscall.RLIMIT_FSIZE, 1<<30)
	}}
	outcomes := job.Outcomes(t, collective.Barrier)
	if first := outcomes[0]; first.Status != 0 || outcomes[1].Status != 0 || !strings.Contains(first.Output, "1073741824 bytes (ulimit -f)") {
		t.Errorf("got %+v, want success and a warning that names the limit", outcomes)
	}
}

func TestBuffersOfChangingLengthDoNotPileUpInTheAddressSpace(t *testing.T) {
	job := ranktest.Job{Ranks: 2, Config: comm.Config{Transport: "shm", Algorithm: "sliced"}}
	job.Spawn(t, func(ctx context.Context, world *comm.Comm) error {
		other, err := world.Dup(ctx)
		var first int
		for i := 0; i < 20 && err == nil; i++ {
			err = allreduceInNewBuffer(ctx, (i+1)<<16, world, other)
			if i == 0 {
				first = sharedMappings()
			}
		}
		if last := sharedMappings(); err == nil && (first == 0 || last > first+1) {
			return fmt.Errorf("the mappings of shared memory grew from %d to %d", first, last)
		}
		return err
	})
}

func allreduceInNewBuffer(ctx context.Context, size int, comms ...*comm.Comm) error {
	x, err := comm.Alloc[byte](comms[0], size)
	if err != nil {
		return err
	}
	for _, c := range comms {
		if err := collective.Allreduce(ctx, c, x, x, reduce.Sum); err != nil {
			return err
		}
	}
	return x.Free()
}

func sharedMappings() int {
	maps, _ := os.ReadFile("/proc/self/maps")
	return strings.Count(string(maps), "memfd:gompi")
}
