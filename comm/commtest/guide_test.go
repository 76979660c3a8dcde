package commtest_test

import (
	"errors"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/reduce"
)

// An example has no testing.T, so these are tests. They are the ones that docs/your-program.md shows.

func TestSum(t *testing.T) {
	commtest.Run(t, 4, func(t *testing.T, c *comm.Comm) {
		sum, err := collective.AllreduceValue(t.Context(), c, c.Rank(), reduce.Sum)
		if err != nil || sum != 6 {
			t.Fatalf("got %d, %v", sum, err)
		}
	})
}

func TestALostHost(t *testing.T) {
	commtest.Job{Hosts: []string{"a", "a", "b"}}.Run(t, func(t *testing.T, c *comm.Comm) {
		if c.Rank() == 2 {
			commtest.Kill(c)
		}
		if err := collective.Barrier(t.Context(), c); !errors.Is(err, comm.ErrPeerLost) {
			t.Fatalf("got %v", err)
		}
	})
}
