package comm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// overEachTransport runs a subtest for shared memory, where there is any, and for TCP.
func overEachTransport(t *testing.T, test func(t *testing.T, cfg comm.Config)) {
	for _, transport := range []string{"shm", "tcp"} {
		if transport == "tcp" || runtime.GOOS == "linux" {
			t.Run(transport, func(t *testing.T) { test(t, comm.Config{Transport: transport}) })
		}
	}
}

func bothWays(t *testing.T, ranks int, body ranktest.Body) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) { ranktest.Run(t, ranks, cfg, body) })
}

func one(value int) accel.Buffer[int] { return accel.Host([]int{value}) }

// receives checks that the next message from a rank with a tag holds one value.
func receives(ctx context.Context, c *comm.Comm, from, tag, want int) error {
	got := one(-1)
	if _, err := comm.Recv(ctx, c, got, from, tag); err != nil || got.Elems()[0] == want {
		return err
	}
	return fmt.Errorf("from rank %d with tag %d came %d, want %d", from, tag, got.Elems()[0], want)
}

func noise(seed uint64, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

// passRound sends seeded messages round the ring, between random places, in each form and
// into buffers that are longer and shorter than they are.
func passRound(ctx context.Context, c *comm.Comm, memory ranktest.Memory, places []ranktest.Place, steps int) error {
	common, own := rand.New(rand.NewPCG(1, 2)), rand.New(rand.NewPCG(3, uint64(c.Rank())))
	to, from := (c.Rank()+1)%c.Size(), (c.Rank()+c.Size()-1)%c.Size()
	for step := range steps {
		size := common.IntN(3 << 20 >> (common.IntN(8) * common.IntN(4)))
		room := []int{size, size + 9, size / 2}[own.IntN(3)]
		out, in := places[own.IntN(len(places))], places[own.IntN(len(places))]
		src, srcErr := memory.Operand(ctx, c, out, 8, noise(uint64(step*100+c.Rank()), size))
		dst, err := memory.Operand(ctx, c, in, 8, make([]byte, room))
		if err = errors.Join(srcErr, err); err != nil {
			return err
		}
		var status comm.Status
		if own.IntN(2) == 0 {
			status, err = comm.Sendrecv(ctx, c, dst.Buffer, from, step, src.Buffer, to, step)
		} else {
			r, recvErr := comm.StartRecv(c, dst.Buffer, comm.AnySource, comm.AnyTag)
			err = errors.Join(recvErr, comm.Send(ctx, c, src.Buffer, to, step), r.Wait(ctx))
			status = r.Status()
		}
		if room < size {
			err = ranktest.Says(err, comm.ErrTruncated, fmt.Sprintf("rank %d sent %d elements, and dst has %d", from, size, room))
		}
		if want := (comm.Status{Source: from, Tag: step, Len: size}); err == nil && status != want {
			err = fmt.Errorf("the status is %+v, want %+v", status, want)
		}
		want := noise(uint64(step*100+from), size)[:min(size, room)]
		if err = errors.Join(err, dst.Holds(nil, want), src.Holds(nil, nil), dst.Free(), src.Free()); err != nil {
			return fmt.Errorf("step %d, %d bytes from %s and %d into %s: %w", step, size, out, room, in, err)
		}
	}
	return nil
}

func TestMessagesOfAnySize(t *testing.T) {
	for ranks := 1; ranks <= 3; ranks++ {
		bothWays(t, ranks, func(ctx context.Context, c *comm.Comm) error {
			return passRound(ctx, c, ranktest.Memory{}, ranktest.HostPlaces, 40)
		})
	}
}

func TestMessagesBetweenAnyPlaces(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		overEachTransport(t, func(t *testing.T, cfg comm.Config) {
			for ranks := 1; ranks <= 2; ranks++ {
				t.Run(fmt.Sprint(ranks), func(t *testing.T) {
					ranktest.Job{Ranks: ranks, Config: cfg}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
						return passRound(ctx, c, ranktest.Memory{Device: d}, ranktest.AllPlaces, 80)
					}))
				})
			}
		})
	})
}

func TestDeviceToDeviceOnOneHostLeavesTheHostOut(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shared memory needs Linux")
	}
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Job{Ranks: 2}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			for i, where := range []ranktest.Place{ranktest.InDevice, ranktest.InDevice, ranktest.InPool, ranktest.InPool} {
				size := []int{8, 5 << 20}[i%2]
				x, err := ranktest.Memory{Device: d}.Operand(ctx, c, where, 8, noise(uint64(c.Rank()), size))
				if err != nil {
					return err
				}
				before := d.Stats()
				if c.Rank() == 0 {
					err = comm.Send(ctx, c, x.Buffer, 1, 0)
				} else {
					_, err = comm.Recv(ctx, c, x.Buffer, 0, 0)
				}
				if after := d.Stats(); after.ToHost != before.ToHost || after.ToDevice != before.ToDevice {
					return fmt.Errorf("%d bytes of %s took the counters from %+v to %+v", size, where, before, after)
				}
				if err := errors.Join(err, x.Holds(nil, noise(0, size)), x.Free()); err != nil {
					return err
				}
			}
			return nil
		}))
	}, driver.Sharing)
}

func TestLongMessagesAreNotOvertaken(t *testing.T) {
	sizes := []int{1 << 20, 1, 300 << 10, 0, 2, 100 << 10}
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) error {
		requests, buf := make([]comm.Request, len(sizes)), accel.Host(make([]byte, sizes[0]))
		for i, size := range sizes {
			var err error
			if c.Rank() == 0 {
				requests[i], err = comm.StartSend(c, buf.Slice(0, size), 1, i%2)
			} else {
				probed, probeErr := comm.Probe[byte](ctx, c, comm.AnySource, comm.AnyTag)
				got, recvErr := comm.Recv(ctx, c, buf, 0, comm.AnyTag)
				if err = errors.Join(probeErr, recvErr); err == nil && (got != probed || got.Len != size) {
					err = fmt.Errorf("message %d: probed %+v, and received %+v", i, probed, got)
				}
			}
			if err != nil {
				return err
			}
		}
		return comm.WaitAll(ctx, requests...)
	})
}

func TestReceivesTakeMessagesInTheOrderOfTheirStarts(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) (err error) {
		got := make([]int, 4)
		requests := make([]comm.Request, len(got))
		for i := 0; i < len(got) && c.Rank() == 1 && err == nil; i++ {
			requests[i], err = comm.StartRecv(c, accel.Host(got[i:i+1]), []int{0, comm.AnySource}[i%2], []int{comm.AnyTag, 5}[i/2])
		}
		err = errors.Join(err, collective.Barrier(ctx, c))
		for i := 0; i < len(got) && c.Rank() == 0; i++ {
			err = errors.Join(err, comm.Send(ctx, c, one(i), 1, 5))
		}
		var order []int
		for i := 0; i >= 0 && err == nil; {
			i, _, err = comm.WaitAny(ctx, requests)
			order = append(order, i)
		}
		slices.Sort(order)
		if c.Rank() == 1 && (!slices.Equal(got, []int{0, 1, 2, 3}) || !slices.Equal(order, []int{-1, 0, 1, 2, 3})) {
			return fmt.Errorf("got %v, and the indexes %v", got, order)
		}
		return err
	})
}

func TestManyGoroutinesSendAndReceive(t *testing.T) {
	bothWays(t, 3, func(ctx context.Context, c *comm.Comm) error {
		var all errgroup.Group
		for tag := range 16 {
			all.Go(func() error {
				dst, src := accel.Host(make([]int, 1<<tag)), accel.Host(make([]int, 1<<tag))
				for i := range 20 {
					src.Elems()[0] = i*100 + tag
					if _, err := comm.Sendrecv(ctx, c, dst, comm.AnySource, tag, src, (c.Rank()+1)%3, tag); err != nil {
						return err
					}
					if got := dst.Elems()[0]; got != i*100+tag {
						return fmt.Errorf("message %d of tag %d holds %d", i, tag, got)
					}
				}
				return nil
			})
		}
		// A rank that is done must not look lost to one that still waits for any source.
		return errors.Join(all.Wait(), collective.Barrier(ctx, c))
	})
}

func TestASenderIsHeldBackByAReceiverThatTakesNothing(t *testing.T) {
	const size, count, bound = 64 << 10, 400, 200
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		var sent atomic.Int32
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			buf := accel.Host(make([]byte, size))
			if c.Rank() == 1 {
				// This keeps the receiver reading its link.
				limited, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
				defer cancel()
				_, err := comm.Recv(limited, c, buf, 0, 1)
				if err := ranktest.Says(err, context.DeadlineExceeded, "recv on world"); err != nil || sent.Load() > bound {
					return fmt.Errorf("%d messages have been sent: %w", sent.Load(), err)
				}
			}
			for range count {
				var err error
				if c.Rank() == 0 {
					err = comm.Send(ctx, c, buf, 1, 0)
					sent.Add(1)
				} else {
					_, err = comm.Recv(ctx, c, buf, 0, 0)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// Nobody ever waits for the rank that it sends to, and so would read its refunds or its ring.
func TestRanksThatAllSendFirstGoOn(t *testing.T) {
	bothWays(t, 3, func(ctx context.Context, c *comm.Comm) error {
		for i, rounds := range []int{300, 3} {
			buf := accel.Host(make([]byte, 16<<10<<(4*i)))
			for range rounds {
				if err := errors.Join(comm.Send(ctx, c, buf, (c.Rank()+1)%3, 0), errorOf(comm.Recv(ctx, c, buf, (c.Rank()+2)%3, 0))); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func TestStartedMessagesAdvanceByThemselves(t *testing.T) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		arrived := make(chan struct{})
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			buf := accel.Host(make([]byte, 8<<20))
			if c.Rank() == 1 {
				defer close(arrived)
				_, err := comm.Recv(ctx, c, buf, 0, 0)
				return err
			}
			r, err := comm.StartSend(c, buf, 1, 0)
			<-arrived
			for over := false; !over && err == nil; {
				over, err = r.Test()
			}
			return err
		})
	})
}

func TestWhatWasSentBeforeCloseIsDelivered(t *testing.T) {
	overEachTransport(t, func(t *testing.T, cfg comm.Config) {
		closed := make(chan struct{})
		ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
			long := accel.Host(make([]byte, 1<<20))
			if c.Rank() == 0 {
				defer close(closed)
				_, err := comm.StartSend(c, long, 1, 9)
				return errors.Join(err, comm.Send(ctx, c, one(1), 1, 0), comm.Send(ctx, c, one(2), 1, 0), c.Close())
			}
			_, err := comm.Recv(ctx, c, long, 0, 9)
			<-closed
			return errors.Join(
				err, receives(ctx, c, 0, 0, 1), receives(ctx, c, comm.AnySource, 0, 2),
				ranktest.Says(receives(ctx, c, 0, 0, 3), comm.ErrPeerLost, "recv on world: rank 0 has closed"),
			)
		})
	})
}

func TestAnySourceOutlastsAllButTheLastToClose(t *testing.T) {
	t.Parallel()
	bothWays(t, 3, func(ctx context.Context, c *comm.Comm) error {
		switch c.Rank() {
		case 1:
			return comm.Send(ctx, c, one(1), 0, 1)
		case 2:
			time.Sleep(600 * time.Millisecond)
			return comm.Send(ctx, c, one(2), 0, 2)
		}
		err := errors.Join(receives(ctx, c, comm.AnySource, 1, 1), receives(ctx, c, comm.AnySource, 2, 2))
		_, probeErr := comm.Probe[int](ctx, c, comm.AnySource, comm.AnyTag)
		return errors.Join(err, ranktest.Says(probeErr, comm.ErrPeerLost, "probe on world"))
	})
}

// Rank 1 makes no call until the send has been given up, so its control plane has to answer.
func TestASendThatIsGivenUpIsAsIfNeverBegun(t *testing.T) {
	gaveUp := make(chan struct{}, 1)
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 1 {
			<-gaveUp
			return receives(ctx, c, 0, 0, 7)
		}
		limited, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		err := comm.Send(limited, c, accel.Host(make([]byte, 1<<20)), 1, 0)
		gaveUp <- struct{}{}
		return errors.Join(ranktest.Says(err, context.DeadlineExceeded, "send on world"), c.Err(), comm.Send(ctx, c, one(7), 1, 0))
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestBadMessagesAreRefusedAndHarmNothing(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x := accel.Host(make([]int, 4))
		freed, err := comm.Alloc[int](c, 1)
		_, found, probeErr := comm.TryProbe[int](c, comm.AnySource, comm.AnyTag)
		if err = errors.Join(err, probeErr, freed.Free()); err != nil || found {
			return fmt.Errorf("found a message %v: %w", found, err)
		}
		err = errors.Join(
			ranktest.Says(comm.Send(ctx, c, x, 1, 0), nil, "send on world", "rank 1 is not one of"),
			ranktest.Says(comm.Send(ctx, c, x, comm.AnySource, 0), nil, "AnySource is for receives"),
			ranktest.Says(errorOf(comm.Recv(ctx, c, x, -1, 0)), nil, "rank -1"),
			ranktest.Says(comm.Send(ctx, c, x, 0, comm.AnyTag), nil, "AnyTag is for receives"),
			ranktest.Says(errorOf(comm.Recv(ctx, c, x, 0, -2)), nil, "tag is -2"),
			ranktest.Says(errorOf(comm.StartRecv(c, freed, 0, 0)), accel.ErrFreed, "recv"),
			ranktest.Says(comm.Send(ctx, c, accel.Host([]*int{nil}), 0, 0), nil, "pointer"),
			ranktest.Says(comm.Send(ctx, nil, x, 0, 0), nil, "communicator"),
			ranktest.Says(errorOf(comm.Sendrecv(ctx, c, x, 0, 0, x.Slice(1, 2), 0, 0)), nil, "overlap"),
			comm.Send(ctx, c, accel.Host(make([]byte, 3)), 0, 0),
			ranktest.Says(errorOf(comm.Recv(ctx, c, x, 0, 0)), comm.ErrMismatch, "3 bytes"),
			comm.Send(ctx, c, one(7), 0, 4),
		)
		if s, found, probeErr := comm.TryProbe[int32](c, 0, comm.AnyTag); !found || probeErr != nil || s != (comm.Status{Tag: 4, Len: 2}) {
			return fmt.Errorf("probed %+v, %v: %w", s, found, probeErr)
		}
		return errors.Join(err, receives(ctx, c, 0, 4, 7), c.Close(), ranktest.Says(comm.Send(ctx, c, x, 0, 0), comm.ErrClosed))
	})
}
