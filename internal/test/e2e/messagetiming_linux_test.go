package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// timeTogether starts f on all ranks at once, and returns the seconds that the slowest has taken.
func timeTogether(ctx context.Context, c *comm.Comm, f func() error) (float64, error) {
	if err := collective.Barrier(ctx, c); err != nil {
		return 0, err
	}
	start := time.Now()
	if err := f(); err != nil {
		return 0, err
	}
	return collective.AllreduceValue(ctx, c, time.Since(start).Seconds(), reduce.Max)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// comparison takes two measurements by turns, so that a change in the machine's speed affects both.
type comparison struct {
	what        string
	rounds      int
	base, other func() (seconds float64, err error)
	limit       float64 // for the median of other over base
}

func (x comparison) run(c *comm.Comm) error {
	var bases, others, ratios []float64
	for range x.rounds {
		base, err := x.base()
		if err != nil {
			return err
		}
		other, err := x.other()
		if err != nil {
			return err
		}
		bases, others, ratios = append(bases, base), append(others, other), append(ratios, other/base)
	}
	if c.Rank() != 0 {
		return nil
	}
	fmt.Printf("%s: %v against %v, ratio %.2f\n", x.what, duration(median(others)), duration(median(bases)), median(ratios))
	if median(ratios) > x.limit {
		fmt.Println("that is over", x.limit)
		return errTooSlow
	}
	return nil
}

var errTooSlow = errors.New("a ratio is over its limit")

// compareAll runs all comparisons, also after one that was too slow.
func compareAll(c *comm.Comm, all []comparison) (result error) {
	for _, x := range all {
		switch err := x.run(c); {
		case errors.Is(err, errTooSlow):
			result = err
		case err != nil:
			return err
		}
	}
	return result
}

// backlog is many messages from rank 1 to rank 0, on a communicator of their own.
type backlog struct {
	ctx      context.Context
	c        *comm.Comm
	values   accel.Buffer[int]
	requests []comm.Request
}

// The orders of tags.

func oneTag(n int) []int { return make([]int, n) }

func shuffled(n int) []int { return rand.Perm(n) }

func ascending(n int) []int { return slices.Sorted(slices.Values(rand.Perm(n))) }

func descending(n int) []int {
	tags := ascending(n)
	slices.Reverse(tags)
	return tags
}

// start starts the messages if this is the given rank, and then waits for the other.
func (b *backlog) start(rank, from int, tags []int) error {
	for i := 0; i < len(tags) && b.c.Rank() == rank; i++ {
		var r comm.Request
		var err error
		if rank == 0 {
			r, err = comm.StartRecv(b.c, b.values.Slice(i, i+1), from, tags[i])
		} else {
			r, err = comm.StartSend(b.c, b.values.Slice(i, i+1), 0, tags[i])
		}
		if err != nil {
			return err
		}
		b.requests = append(b.requests, r)
	}
	return collective.Barrier(b.ctx, b.c)
}

func (b *backlog) finish() error { return comm.WaitAll(b.ctx, b.requests...) }

// cancel waits for each request by itself with a context that has ended.
func (b *backlog) cancel() error {
	ctx, cancel := context.WithCancel(b.ctx)
	cancel()
	for _, r := range b.requests {
		if err := r.Wait(ctx); err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
	}
	return nil
}

// backlogPattern has the receives take their tags in one order, and the sends in another.
type backlogPattern struct {
	name         string
	recvs, sends func(n int) []int
	run          func(b *backlog, recvs, sends []int) error
}

func sendsFirst(from int) func(b *backlog, recvs, sends []int) error {
	return func(b *backlog, recvs, sends []int) error {
		err := b.start(1, 0, sends)
		for i := 0; i < len(recvs) && b.c.Rank() == 0 && err == nil; i++ {
			_, err = comm.Recv(b.ctx, b.c, b.values.Slice(i, i+1), from, recvs[i])
		}
		return errors.Join(err, b.finish())
	}
}

func receivesFirst(from int) func(b *backlog, recvs, sends []int) error {
	return func(b *backlog, recvs, sends []int) error {
		return errors.Join(b.start(0, from, recvs), b.start(1, 0, sends), b.finish())
	}
}

// oneAtATime has each message sent only when rank 0 has asked for it.
func oneAtATime(b *backlog, recvs, sends []int) error {
	err, none := b.start(0, 1, recvs), accel.Buffer[int]{}
	for i := 0; i < len(sends) && err == nil; i++ {
		if b.c.Rank() == 0 {
			err = comm.Send(b.ctx, b.c, none, 1, 0)
			_, _, waitErr := comm.WaitAny(b.ctx, b.requests)
			err = errors.Join(err, waitErr)
		} else {
			_, err = comm.Recv(b.ctx, b.c, none, 0, 0)
			err = errors.Join(err, comm.Send(b.ctx, b.c, b.values.Slice(i, i+1), 0, sends[i]))
		}
	}
	return err
}

var backlogPatterns = []backlogPattern{
	{"sends first, one tag", oneTag, oneTag, sendsFirst(1)},
	{"sends first, tags reversed", descending, ascending, sendsFirst(1)},
	{"sends first, tags shuffled, any source", shuffled, ascending, sendsFirst(comm.AnySource)},
	{"receives first, one tag", oneTag, oneTag, receivesFirst(1)},
	{"receives first, tags reversed", descending, ascending, receivesFirst(1)},
	{"receives first, tags shuffled, any source", shuffled, ascending, receivesFirst(comm.AnySource)},
	{"receives first, tags shuffled, one at a time by WaitAny", shuffled, ascending, oneAtATime},
	{"receives cancelled", shuffled, oneTag, func(b *backlog, recvs, _ []int) error {
		return errors.Join(b.start(0, 1, recvs), b.cancel())
	}},
	{"receives closed", shuffled, oneTag, func(b *backlog, recvs, _ []int) error {
		return errors.Join(b.start(0, 1, recvs), b.c.Close())
	}},
}

func (p backlogPattern) timer(ctx context.Context, world *comm.Comm, messages int) func() (float64, error) {
	return func() (float64, error) {
		c, err := world.Dup(ctx)
		if err != nil {
			return 0, err
		}
		b := &backlog{ctx, c, accel.Host(make([]int, messages)), make([]comm.Request, 0, messages)}
		recvs, sends := p.recvs(messages), p.sends(messages)
		debug.FreeOSMemory() // so that neither size finds memory that the other has left
		// The smaller size may end just before the first collection, which only the larger would then pay for.
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		seconds, err := timeTogether(ctx, world, func() error { return p.run(b, recvs, sends) })
		return seconds, errors.Join(err, c.Close())
	}
}

func TestTimeOfABacklog(t *testing.T) {
	timed(t, func(ctx context.Context, c *comm.Comm) error {
		var all []comparison
		for _, p := range backlogPatterns {
			all = append(all, comparison{p.name + ", 100,000 against 10,000", 7, p.timer(ctx, c, 10_000), p.timer(ctx, c, 100_000), 15})
		}
		return compareAll(c, all)
	})
}

// roundTrip returns the seconds that a round trip takes, of as many as fit in about 50 ms.
func roundTrip(ctx context.Context, c *comm.Comm) (float64, error) {
	trips, x := map[string]int{"shm": 100_000, "tcp": 3000}[c.LastRoute().Transport], accel.Host([]int{0})
	seconds, err := timeTogether(ctx, c, func() (err error) {
		for turn := 0; turn < 2*trips && err == nil; turn++ {
			if turn%2 == c.Rank() {
				err = comm.Send(ctx, c, x, 1-c.Rank(), 0)
			} else {
				_, err = comm.Recv(ctx, c, x, 1-c.Rank(), 0)
			}
		}
		return err
	})
	return seconds / float64(trips), err
}

// besideIdleReceivers runs f while 1,000 goroutines wait for messages that do not come.
func besideIdleReceivers(ctx context.Context, c *comm.Comm, from int, f func() error) error {
	idle, cancel := context.WithCancel(ctx)
	var receivers sync.WaitGroup
	errs := make([]error, 1000)
	for i := range errs {
		receivers.Go(func() {
			_, err := comm.Recv(idle, c, accel.Host([]int{0}), from, 1+i)
			errs[i] = ranktest.Says(err, context.Canceled)
		})
	}
	time.Sleep(50 * time.Millisecond)
	err := f()
	cancel()
	receivers.Wait()
	return errors.Join(err, errors.Join(errs...))
}

func TestTimeBesideIdleReceivers(t *testing.T) {
	const idleFor = 3 * time.Second
	timed(t, func(ctx context.Context, c *comm.Comm) error {
		err := collective.Barrier(ctx, c)
		var all []comparison
		for name, from := range []int{1 - c.Rank(), comm.AnySource} {
			what := "1,000 receivers for " + [...]string{"the peer", "any source"}[name]
			alone := func() (float64, error) {
				time.Sleep(50 * time.Millisecond)
				return roundTrip(ctx, c)
			}
			beside := func() (seconds float64, err error) {
				err = besideIdleReceivers(ctx, c, from, func() error {
					seconds, err = roundTrip(ctx, c)
					return err
				})
				return seconds, err
			}
			all = append(all, comparison{"a round trip beside " + what, 21, alone, beside, 1.2})
			err = errors.Join(err, besideIdleReceivers(ctx, c, from, func() error {
				before := processorTime()
				time.Sleep(idleFor)
				used := processorTime() - before
				return errors.Join(within(fmt.Sprint("processor time of ", what, " in ", idleFor), used, idleFor/20), collective.Barrier(ctx, c))
			}))
		}
		return errors.Join(err, compareAll(c, all))
	})
}

// sendrecvAgainstAllreduce compares the two on some buffers. The source is overwritten before each call.
func sendrecvAgainstAllreduce(ctx context.Context, c *comm.Comm, what string, dst, src accel.Buffer[float32], limit float64) comparison {
	bytes := 4 * src.Len()
	calls, peer := max(32_000_000/(1600+bytes), 2), 1-c.Rank()
	timer := func(call func() error) func() (float64, error) {
		repeat := func(calls int) (err error) {
			for ; calls > 0 && err == nil; calls-- {
				clear(src.Elems())
				err = call()
			}
			return err
		}
		return func() (float64, error) {
			warmUp := repeat(2)
			seconds, err := timeTogether(ctx, c, func() error { return repeat(calls) })
			return seconds / float64(calls), errors.Join(warmUp, err)
		}
	}
	allreduce := timer(func() error { return collective.Allreduce(ctx, c, dst, src, reduce.Sum) })
	sendrecv := timer(func() error {
		_, err := comm.Sendrecv(ctx, c, dst, peer, 0, src, peer, 0)
		return err
	})
	return comparison{fmt.Sprint(bytes, " bytes of ", what), 31, allreduce, sendrecv, limit}
}

// On slices both calls move the same bytes between the cores, and the limit leaves 10% for noise. An Allreduce of
// long buffers from Alloc reads only half of the peer's source.
func TestTimeOfSendrecvAgainstAllreduce(t *testing.T) {
	const most = 32 << 20 / 4
	timedOver(t, "shm", 2, func(ctx context.Context, c *comm.Comm) error {
		dst, dstErr := comm.Alloc[float32](c, most)
		src, srcErr := comm.Alloc[float32](c, most)
		if err := errors.Join(dstErr, srcErr); err != nil {
			return err
		}
		var slice, shared []comparison
		for n := 64 / 4; n <= most; n *= 2 {
			slice = append(slice, sendrecvAgainstAllreduce(ctx, c, "a slice", accel.Host(make([]float32, n)), accel.Host(make([]float32, n)), 1.1))
			shared = append(shared, sendrecvAgainstAllreduce(ctx, c, "Alloc", dst.Slice(0, n), src.Slice(0, n), 2.2))
		}
		// These sizes are just over a whole number of turns. The first is also just too long to do without requests.
		for _, kib := range []int{72, 144, 272} {
			n := kib << 10 / 4
			slice = append(slice, sendrecvAgainstAllreduce(ctx, c, "a slice", accel.Host(make([]float32, n)), accel.Host(make([]float32, n)), 1.2))
		}
		return errors.Join(compareAll(c, append(slice, shared...)), dst.Free(), src.Free())
	})
}
