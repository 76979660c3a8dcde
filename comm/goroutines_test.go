package comm_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

// onOneProcessor runs a test with GOMAXPROCS at 1.
func onOneProcessor(t *testing.T, test func(p pair)) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onEachPair(t, test)
}

// untilSteady returns once a round has reported true ten times in a row. A round that counts steps can be
// disturbed by a loaded machine, but not forever.
func (p pair) untilSteady(what string, round func() bool) {
	p.t.Helper()
	const rounds = 10
	inARow := 0
	p.until(what, func() bool {
		inARow++
		if !round() {
			inARow = 0
		}
		return inARow == rounds
	})
}

// idleWaits are the ways in which rank 0 can wait for a message with a tag from rank 1.
var idleWaits = []func(p pair, tag int) error{
	func(p pair, tag int) error { return receives(p.ctx, p.ranks[0], 1, tag, tag) },
	func(p pair, tag int) error { return receives(p.ctx, p.ranks[0], comm.AnySource, tag, tag) },
	func(p pair, tag int) error {
		if _, err := comm.Probe[int](p.ctx, p.ranks[0], 1, tag); err != nil {
			return err
		}
		return receives(p.ctx, p.ranks[0], 1, tag, tag)
	},
	func(p pair, tag int) error {
		r, err := comm.StartRecv(p.ranks[0], one(0), 1, tag)
		if err != nil {
			return err
		}
		return r.Wait(p.ctx)
	},
	func(p pair, tag int) error {
		r, err := comm.StartRecv(p.ranks[0], one(0), 1, tag)
		if err == nil {
			_, _, err = comm.WaitAny(p.ctx, []comm.Request{r})
		}
		return err
	},
}

// parkReceivers returns once goroutines of rank 0 have parked, each waiting for its own tag.
func (p pair) parkReceivers(goroutines int) *sync.WaitGroup {
	done := new(sync.WaitGroup)
	for tag := range goroutines {
		done.Go(func() {
			if err := idleWaits[tag%len(idleWaits)](p, tag); err != nil {
				p.t.Error(err)
			}
		})
	}
	p.t.Cleanup(done.Wait)
	p.untilParked(0, goroutines)
	return done
}

func TestIdleReceiversParkAndEachMessageWakesOneOfThem(t *testing.T) {
	const goroutines = 100
	onEachPair(t, func(p pair) {
		done, before := p.parkReceivers(goroutines), p.counts(0).Wakes
		for tag := range goroutines {
			p.check(comm.Send(p.ctx, p.ranks[1], one(tag), 0, tag))
			p.untilParked(0, goroutines-1-tag)
		}
		done.Wait()
		if wakes := p.counts(0).Wakes - before; wakes == 0 || wakes > goroutines {
			p.t.Errorf("%d messages have woken %d goroutines", goroutines, wakes)
		}
	})
}

// The test's goroutine stands for one that computes. Each time that it yields, a goroutine that still polled
// would make a pass over the links.
func TestWaitingGoroutinesLeaveTheProcessorToOneThatComputes(t *testing.T) {
	const yields = 1000
	onOneProcessor(t, func(p pair) {
		done := p.parkReceivers(len(idleWaits))
		p.untilSteady("the polling to stop", func() bool {
			before := p.counts(0).Polls
			for range yields {
				runtime.Gosched()
			}
			return p.counts(0).Polls == before
		})
		for tag := range idleWaits {
			p.check(comm.Send(p.ctx, p.ranks[1], one(tag), 0, tag))
		}
		done.Wait()
	})
}

// A loop that did not yield would make thousands of calls before the runtime preempted it.
func TestALoopOfPollsLetsOtherGoroutinesRun(t *testing.T) {
	const maxPolls = 100
	for name, begin := range map[string]func(p pair) (other func() error, poll func() (bool, error)){
		"Test of a collective": func(p pair) (func() error, func() (bool, error)) {
			return func() error { return collective.Barrier(p.ctx, p.ranks[1]) }, p.startBarrier(0).Test
		},
		"Test of a receive": func(p pair) (func() error, func() (bool, error)) {
			r := p.started(comm.StartRecv(p.ranks[0], one(0), 1, 0))
			return func() error { return comm.Send(p.ctx, p.ranks[1], one(7), 0, 0) }, r.Test
		},
		"TryProbe": func(p pair) (func() error, func() (bool, error)) {
			return func() error { return comm.Send(p.ctx, p.ranks[1], one(7), 0, 0) }, func() (bool, error) {
				_, found, err := comm.TryProbe[int](p.ranks[0], comm.AnySource, 0)
				if found {
					err = receives(p.ctx, p.ranks[0], 1, 0, 7)
				}
				return found, err
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onOneProcessor(t, func(p pair) {
				p.untilSteady("loops of few polls", func() bool {
					other, poll := begin(p)
					result, polls := resultOf(other), 0
					for over := false; !over; polls++ {
						var err error
						over, err = poll()
						p.check(err, p.ctx.Err())
					}
					p.check(<-result)
					return polls <= maxPolls
				})
			})
		})
	}
}
