package communicator

import (
	"context"
	"errors"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control"
)

// Each allreduce doubles the result of the one before it, so the last result is right only if they
// ran in order. They arrive in reverse order, and the first arrives when all others are waiting.
func TestCollectivesRunInTheOrderOfTheirSequenceNumbers(t *testing.T) {
	const calls = 16
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		onAll(worlds, func(_ int, c *Comm) {
			values := [calls + 1]int64{1}
			for range calls {
				c.nextSeq(new(call.Call))
			}
			var results []<-chan error
			for seq := calls; seq > 0; seq-- {
				until(func() bool { return int(c.waiting.Load()) == len(results) })
				args := sum(values[seq:seq+1], values[seq-1:seq])
				succeeds(t, c.check(t.Context(), args))
				results = append(results, inBackground(func() error { return c.run(t.Context(), uint64(seq), args) }))
			}
			for _, result := range results {
				succeeds(t, <-result)
			}
			if values[calls] != 1<<calls {
				t.Errorf("the results are %v", values)
			}
			if got, want := c.Activity(), (control.Activity{Seq: calls, Kind: coll.Allreduce}); got != want {
				t.Errorf("the activity is %+v, want %+v", got, want)
			}
		})
	})
}

// A lost wake-up is a test that times out. The counter has no lock other than the turn.
func TestTurnsExcludeEachOther(t *testing.T) {
	const goroutines, turnsEach = 8, 200
	c, latest := onOwnHosts(t, 1)[0], uint64(0)
	onAll(make([]*Comm, goroutines), func(int, *Comm) {
		for range turnsEach {
			seq := c.nextSeq(new(call.Call))
			succeeds(t, c.beginTurn(t.Context(), seq, coll.Barrier))
			if seq != latest+1 {
				t.Errorf("collective %d has its turn after %d", seq, latest)
			}
			latest = seq
			c.endTurn()
		}
	})
}

func TestAContextThatEndsBeforeTheTurnBreaksTheCommunicator(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		c := worlds[0]
		c.nextSeq(new(call.Call)) // this collective never takes its turn
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := inBackground(func() error { return barrier(ctx, c) })
		until(func() bool { return c.waiting.Load() == 1 })
		later := inBackground(func() error { return barrier(t.Context(), c) })
		until(func() bool { return c.waiting.Load() == 2 })
		cancel()

		err := <-cancelled
		failsWith(t, err, context.Canceled)
		if e, ok := errors.AsType[*fault.Error](err); !ok || e.Op != "barrier" || e.Seq != 2 {
			t.Errorf("the error %v does not name barrier #2", err)
		}
		failsWith(t, <-later, context.Canceled)
		failsSaying(t, barrier(t.Context(), worlds[1]), "rank 0 gave up")
	})
}

func TestBadArgumentsTakeNoTurn(t *testing.T) {
	worlds := onOwnHosts(t, 2)
	if worlds[0].Run(t.Context(), sum(make([]int64, 1), make([]int64, 2))) == nil {
		t.Fatal("operands of different lengths were accepted")
	}
	onAll(worlds, func(_ int, c *Comm) { checkSum(t, c) })
}
