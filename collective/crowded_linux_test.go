package collective_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/race"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// crowdOneCore confines the process to its first core, with a second processor for a goroutine that computes.
func crowdOneCore(int, *ranktest.Rank) {
	runtime.GOMAXPROCS(2)
	confineTo(backoff.Cores()[:1])
}

// confineTo allows the process's threads only some cores. The tests find out whether this has worked.
func confineTo(cores []int) {
	var set unix.CPUSet
	for _, core := range cores {
		set.Set(core)
	}
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.SchedSetaffinity(id, &set)
	}
}

// computation is a goroutine that never yields, and counts the rounds during which it has had the core.
type computation struct{ round, turns atomic.Int64 }

func (c *computation) run() {
	for seen := int64(0); ; {
		if round := c.round.Load(); round != seen {
			seen = round
			c.turns.Add(1)
		}
	}
}

// sharesCore reports whether the computation stands still while the caller runs. Some sandboxes only pretend
// to confine a process.
func (c *computation) sharesCore() bool {
	const rounds = 1_000_000
	for range rounds {
		c.round.Add(1)
	}
	return c.turns.Swap(0) < rounds/1000
}

// A waiter that yields the core to the computation loses a whole time slice, in one of every four or five
// calls. One that naps gets the core back as soon as it is woken. Other load can spoil a batch, but not all.
func TestWaitsOfCrowdedRanksSeldomYieldToAComputation(t *testing.T) {
	if race.Enabled {
		t.Skip("under the race detector, the calls themselves use up their time slices")
	}
	const calls, maxTurns, batches = 200, 15, 100
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg, Adjust: crowdOneCore}.Spawn(t, func(ctx context.Context, c *comm.Comm) error {
			var busy computation
			go busy.run() // until the process exits
			if shared, err := collective.AllreduceValue(ctx, c, busy.sharesCore(), reduce.And); err != nil || !shared {
				return err
			}
			fewest := int64(calls)
			for range batches {
				for range calls {
					busy.round.Add(1)
					if _, err := collective.AllreduceValue(ctx, c, 1, reduce.Sum); err != nil {
						return err
					}
				}
				turns, err := collective.AllreduceValue(ctx, c, busy.turns.Swap(0), reduce.Max)
				if err != nil || turns <= maxTurns {
					return err
				}
				fewest = min(fewest, turns)
			}
			return fmt.Errorf("in every %d calls, the computation has had the core at least %d times", calls, fewest)
		})
	})
}

func TestCrowdedRanksGetTheirHomeCoresWhenTheyJoin(t *testing.T) {
	if len(backoff.Cores()) < 2 {
		t.Skip("needs two cores")
	}
	twoCores := func(int, *ranktest.Rank) { confineTo(backoff.Cores()[:2]) }
	ranktest.Job{Ranks: 4, Adjust: twoCores}.Spawn(t, func(_ context.Context, c *comm.Comm) error {
		if got, want := backoff.Home(), backoff.Cores()[c.Rank()/2]; got != want {
			return fmt.Errorf("the home is core %d of %v, want %d", got, backoff.Cores(), want)
		}
		return nil
	})
}
