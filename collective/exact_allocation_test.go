//go:build !race

package collective_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestExactSumsOnTheHostAllocateNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (err error) {
			x, y := accel.Host(slices.Repeat([]float64{0.1}, 100_000)), accel.Host([]float32{1, 2})
			call := func() {
				err = errors.Join(err, errorOfSum(collective.ExactDot(ctx, c, x, x)), errorOfSum(collective.ExactSum(ctx, c, y)))
			}
			for range 20 {
				call()
			}
			if n := testing.AllocsPerRun(100, call); n != 0 {
				return fmt.Errorf("%v allocations a call", n)
			}
			return err
		})
	})
}
