//go:build !race

package grid_test

import (
	"context"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestAnExchangeDoesNotAllocate(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		const runs = 200
		f := cube(8, 2).newField(t, c, nil, ranktest.InSlice)
		exchange := func() { check(t, f.Exchange(context.Background())) }
		if c.Rank() == 1 {
			for range runs + 1 {
				exchange()
			}
		} else if n := testing.AllocsPerRun(runs, exchange); n > 0 {
			t.Errorf("an exchange allocates %v times", n)
		}
	})
}
