package intranode

import (
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

func TestACrowdedWaitSpinsOnceForARankOnAnotherCore(t *testing.T) {
	defer backoff.SetRanks(1, backoff.Crowded())
	backoff.SetRanks(1, true)
	for onAnotherCore, want := range map[bool]int{false: 0, true: 1} {
		f := newFixture(t, 2, func(cfg *Config) { cfg.Crowded = true })
		waiting, late := f.runners[0], f.runners[1]
		if onAnotherCore {
			late.board.SetCore(slices.Max(backoff.Cores()) + 1)
		}
		f.comms[0].OnWatch = func([]int) error { // the wait has come to sleep
			late.board.Publish()
			return nil
		}
		flags, round := waiting.board.Publish()
		orFatal(t, waiting.await(f.ctx, f.calls(allreduce(width))[0], awaited{flags, 1, round}))
		if waiting.spun != want {
			t.Errorf("with onAnotherCore = %v, the wait spun %d times, want %d", onAnotherCore, waiting.spun, want)
		}
	}
}
