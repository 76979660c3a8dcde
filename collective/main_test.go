package collective_test

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // the random programs allocate much and keep little
	goleak.VerifyTestMain(m)
}

func needSharedMemory(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("shared memory needs Linux")
	}
}

// onEach runs a subtest for each of some configurations.
func onEach(t *testing.T, configs []comm.Config, test func(t *testing.T, cfg comm.Config)) {
	for _, cfg := range configs {
		t.Run(strings.TrimSuffix(cfg.Transport+"-"+cfg.Algorithm, "-"), func(t *testing.T) {
			if cfg.Transport == "shm" {
				needSharedMemory(t)
			}
			test(t, cfg)
		})
	}
}

var (
	transports = []comm.Config{{Transport: "shm"}, {Transport: "tcp"}}
	algorithms = append(slices.Clone(transports),
		comm.Config{Transport: "shm", Algorithm: "whole"}, comm.Config{Transport: "shm", Algorithm: "sliced"},
		comm.Config{Transport: "tcp", Algorithm: "doubling"}, comm.Config{Transport: "tcp", Algorithm: "direct"},
		comm.Config{Transport: "tcp", Algorithm: "halving"},
		comm.Config{Transport: "shm", Algorithm: "doubling"}, comm.Config{Transport: "shm", Algorithm: "hierarchical"},
	)
)

// everyWay runs body on some ranks under each algorithm.
func everyWay(t *testing.T, ranks int, body ranktest.Body) {
	onEach(t, algorithms, func(t *testing.T, cfg comm.Config) { ranktest.Run(t, ranks, cfg, body) })
}

// allEqual returns an error unless every element is want.
func allEqual[T comparable](got []T, want T) error {
	if i := slices.IndexFunc(got, func(v T) bool { return v != want }); i >= 0 {
		return fmt.Errorf("element %d of %d is %v, want %v", i, len(got), got[i], want)
	}
	return nil
}

// allreduced returns the result of every rank passing n copies of its value.
func allreduced[T any](ctx context.Context, c *comm.Comm, op reduce.Op, n int, value T) ([]T, error) {
	dst := make([]T, n)
	return dst, collective.Allreduce(ctx, c, accel.Host(dst), accel.Host(slices.Repeat([]T{value}, n)), op)
}

// expect is allreduced with a check of the result.
func expect[T comparable](ctx context.Context, c *comm.Comm, op reduce.Op, n int, value, want T) error {
	dst, err := allreduced(ctx, c, op, n, value)
	if err == nil {
		err = allEqual(dst, want)
	}
	if err != nil {
		return fmt.Errorf("%v of %T: %w", op, value, err)
	}
	return nil
}
