package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func allreduceOf[T any](n int, op reduce.Op) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]T, n))
		return collective.Allreduce(ctx, c, x, x, op)
	}
}

func reduceTo(root int) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]int32, 4))
		return collective.Reduce(ctx, c, x, x, reduce.Sum, root)
	}
}

func bcastFrom(root int) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		return collective.Bcast(ctx, c, accel.Host(make([]int32, 4)), root)
	}
}

// gathervOf has rank 0 expect long blocks, which differ only in their last slab if at all.
func gathervOf(n int) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		counts := slices.Repeat([]int{600_000}, c.Size())
		return collective.Gatherv(ctx, c, accel.Host(make([]byte, 600_000*c.Size())), accel.Host(make([]byte, n)), counts, 0)
	}
}

// allgathervOf puts two elements into the block of one rank.
func allgathervOf(holder int) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		counts, x := make([]int, c.Size()), accel.Host(make([]byte, 2))
		counts[holder] = 2
		return collective.Allgatherv(ctx, c, x, x, counts)
	}
}

func dup(ctx context.Context, c *comm.Comm) error {
	_, err := c.Dup(ctx)
	return err
}

func TestMismatchedCalls(t *testing.T) {
	type pair [2]int32
	ints := func(n int) ranktest.Body { return allreduceOf[int32](n, reduce.Sum) }
	named := func(name string) ranktest.Body {
		return allreduceOf[pair](1, reduce.Func(name, func(dst, x, _ []pair) { copy(dst, x) }))
	}
	for name, m := range map[string]struct {
		usual, odd ranktest.Body
		words      []string
	}{
		"counts":         {ints(1000), ints(998), []string{"#1 on world", "passed 998 elements", "passed 1000"}},
		"empty":          {ints(0), ints(1), []string{"passed 1 elements", "passed 0"}},
		"algorithms":     {ints(2), ints(2_000_000), []string{"passed 2000000 elements", "passed 2:"}},
		"operators":      {ints(5), allreduceOf[int32](5, reduce.Max), []string{"passed operator Max", "passed Sum"}},
		"user operators": {named("left"), named("other"), []string{"passed operator"}},
		"types":          {ints(5), allreduceOf[float32](5, reduce.Sum), []string{"passed type float32", "passed int32"}},
		"roots":          {reduceTo(1), reduceTo(0), []string{"passed root 0", "passed 1"}},
		"two roots":      {bcastFrom(0), bcastFrom(1), []string{"passed root 1", "passed 0"}},
		"one's counts":   {gathervOf(600_000), gathervOf(600_001), []string{"passed 600001 elements", "passed 600000"}},
		"all counts":     {allgathervOf(0), allgathervOf(1), []string{"passed counts (checksum"}},
		"split":          {dup, bcastFrom(0), []string{"called bcast", "called split"}},
		"collectives":    {ints(0), collective.Barrier, []string{"called barrier", "called allreduce"}},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, transports, func(t *testing.T, cfg comm.Config) {
				for _, ranks := range []int{2, 5} {
					ranktest.Run(t, ranks, cfg, func(ctx context.Context, c *comm.Comm) error {
						mine := m.usual
						if c.Rank() == ranks-1 {
							mine = m.odd
						}
						return errors.Join(
							ranktest.Says(mine(ctx, c), comm.ErrMismatch, append(slices.Clone(m.words), fmt.Sprint("rank ", ranks-1))...),
							ranktest.Says(collective.Barrier(ctx, c), comm.ErrMismatch, "barrier #2"),
						)
					})
				}
			})
		})
	}
}

// One rank's elements do not fit the board, so it waits for messages while the other waits
// for a post.
func TestMismatchInWhichNothingMeets(t *testing.T) {
	needSharedMemory(t)
	type sheet [300 << 10]byte
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		mine := []ranktest.Body{collective.Barrier, allreduceOf[sheet](1, reduce.Func("keep", func(_, _, _ []sheet) {}))}[c.Rank()]
		return ranktest.Says(mine(ctx, c), comm.ErrMismatch, "rank 1 called allreduce, rank 0 called barrier")
	})
}

func TestPeerThatClosesIsLost(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		for _, callsBefore := range []int{0, 3} {
			ranktest.Run(t, 4, cfg, func(ctx context.Context, c *comm.Comm) error {
				for range callsBefore {
					if err := collective.Barrier(ctx, c); err != nil && c.Rank() == 2 {
						return err
					}
				}
				if c.Rank() == 2 {
					return nil
				}
				return ranktest.Says(collective.Barrier(ctx, c), comm.ErrPeerLost, "rank 2 has closed")
			})
		}
	})
}

func TestPeerThatIsKilledIsLost(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		outcomes := ranktest.Job{Ranks: 3, Config: cfg}.Outcomes(t, func(ctx context.Context, c *comm.Comm) (err error) {
			if c.Rank() == 1 {
				time.AfterFunc(30*time.Millisecond, func() { _ = syscall.Kill(os.Getpid(), syscall.SIGKILL) })
			}
			for err == nil {
				err = expect(ctx, c, reduce.Sum, 300_000, int32(1), 3)
			}
			return err
		})
		for _, rank := range []int{0, 2} {
			if o := outcomes[rank]; o.Status != 1 || !strings.Contains(o.Output, "rank 1 has exited without Close: peer lost") {
				t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
			}
		}
	})
}

func TestCancellationBreaksTheCommunicatorEverywhere(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		var failed sync.WaitGroup
		failed.Add(2)
		ranktest.Run(t, 3, cfg, func(ctx context.Context, c *comm.Comm) error {
			switch c.Rank() {
			case 0:
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, 20*time.Millisecond)
				defer cancel()
				defer failed.Done()
			case 1:
				defer failed.Done()
			default:
				failed.Wait()
			}
			src := slices.Repeat([]int64{7}, 1<<20)
			err := collective.Allreduce(ctx, c, accel.Host(make([]int64, len(src))), accel.Host(src), reduce.Sum)
			return errors.Join(ranktest.Says(err, context.DeadlineExceeded, "rank 0 gave up"), allEqual(src, 7))
		})
	})
}

func TestARecoveredPanicOfAnOperatorBreaksTheCommunicator(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			op := reduce.Func("moody", func(_, _, _ []int32) {
				if c.Rank() == 0 {
					panic("not today")
				}
			})
			func() {
				defer func() { _ = recover() }()
				_ = allreduceOf[int32](1<<20, op)(ctx, c) // the next call says the same
			}()
			return ranktest.Says(collective.Barrier(ctx, c), nil, "rank 0 gave up: its operator panicked")
		})
	})
}

// Rank 1 is in the middle of folding into rank 0's buffer when rank 0 gives up.
func TestNeighbourLeavesBuffersAloneAfterAnError(t *testing.T) {
	needSharedMemory(t)
	folding, returned := make(chan struct{}), make(chan struct{})
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var once sync.Once
		var early bool
		slow := reduce.Func("slow", func(dst, x, _ []int32) {
			copy(dst, x)
			if c.Rank() == 0 {
				return
			}
			once.Do(func() {
				close(folding)
				select {
				case <-returned:
					early = true
				case <-time.After(200 * time.Millisecond):
				}
			})
		})
		if c.Rank() == 0 {
			go func() { <-folding; cancel() }()
			defer close(returned)
		}
		x, err := comm.Alloc[int32](c, 1<<16)
		if err != nil {
			return err
		}
		// The call may also complete, if rank 0 is slow to look at its context.
		if err := collective.Allreduce(ctx, c, x, x, slow); err != nil && !errors.Is(err, context.Canceled) {
			return err
		}
		if early {
			return errors.New("rank 0 returned while this rank was using its buffer")
		}
		return x.Free()
	})
}
