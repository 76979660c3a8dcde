package comm_test

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

type task struct {
	Name    string
	Weights map[int]float64
}

// passValue sends a value from rank 0 to rank 1.
func passValue[T any](ctx context.Context, c *comm.Comm, v T) error {
	if c.Rank() == 0 {
		return comm.SendValue(ctx, c, v, 1, 5)
	}
	got, s, err := comm.RecvValue[T](ctx, c, comm.AnySource, comm.AnyTag)
	if err == nil && (!reflect.DeepEqual(got, v) || s != comm.Status{Source: 0, Tag: 5, Len: 1}) {
		err = fmt.Errorf("a %T has changed on its way, or has the status %+v", v, s)
	}
	return err
}

func TestValuesOfEachFormAndSize(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) error {
		return errors.Join(passValue(ctx, c, 7), passValue(ctx, c, struct{}{}), passValue(ctx, c, ""), passValue(ctx, c, (*task)(nil)),
			passValue(ctx, c, task{"a", map[int]float64{1: 0.5}}), passValue(ctx, c, noise(1, 3<<20)),
			passValue(ctx, c, big.NewInt(-7)), passValue(ctx, c, *big.NewInt(7)), passValue(ctx, c, &task{Name: "b"}), passValue(ctx, c, []string{}),
			passValue(ctx, c, []string{string(noise(2, 300<<10))}))
	})
}

func TestAMessageOfAnotherKindIsAnErrorOfItsReceiveAlone(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) error {
		if c.Rank() == 0 {
			return errors.Join(ranktest.Says(comm.SendValue(ctx, c, make(chan int), 1, 0), nil, "send on world", "chan int"),
				ranktest.Says(comm.SendValue(ctx, c, new(*int), 1, 0), nil, "**int", "nil pointer"),
				comm.SendValue(ctx, c, int64(1), 1, 0), comm.Send(ctx, c, one(2), 1, 0), comm.SendValue(ctx, c, "", 1, 0),
				comm.SendValue(ctx, c, "", 1, 0), comm.Send(ctx, c, one(3), 1, 0))
		}
		_, s, wrongType := comm.RecvValue[float64](ctx, c, 0, comm.AnyTag)
		_, _, noValue := comm.RecvValue[int](ctx, c, 0, 0)
		probed, err := comm.Probe[byte](ctx, c, 0, 0)
		_, noBuffer := comm.Recv(ctx, c, accel.Host(make([]byte, probed.Len)), 0, 0)
		_, _, noSlice := comm.RecvSlice[byte](ctx, c, 0, 0)
		if s.Source != 0 || s.Tag != 0 {
			return fmt.Errorf("the status of a wrong type is %+v", s)
		}
		return errors.Join(err, ranktest.Says(wrongType, comm.ErrMismatch, "rank 0 sent a value of type int64, and this rank expects float64"),
			ranktest.Says(noValue, comm.ErrMismatch, "8 bytes of a buffer"), ranktest.Says(noBuffer, comm.ErrMismatch, "needs RecvValue"),
			ranktest.Says(noSlice, comm.ErrMismatch, "needs RecvValue"), receives(ctx, c, 0, 0, 3), c.Err())
	})
}

// Every message has another length, so a goroutine that got the buffer of another's would fail.
func TestAPoolOfGoroutinesSharesATag(t *testing.T) {
	const pool, each = 8, 25
	length := func(i int) int { return i * i * 3 }
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) (err error) {
		if c.Rank() == 0 {
			for i := 0; i < pool*each && err == nil; i++ {
				v := slices.Repeat([]int32{int32(i)}, length(i)+1)
				err = errors.Join(comm.Send(ctx, c, accel.Host(v), 1, 1), comm.SendValue(ctx, c, v, 1, 2))
			}
			return err
		}
		var counts [pool * each][2]int
		var errs [2 * pool]error
		var goroutines sync.WaitGroup
		for g := range errs {
			goroutines.Go(func() {
				receive := [...]func(context.Context, *comm.Comm, int, int) ([]int32, comm.Status, error){comm.RecvSlice[int32], comm.RecvValue[[]int32]}[g%2]
				for range each {
					v, _, err := receive(ctx, c, comm.AnySource, 1+g%2)
					if err != nil || len(v) != length(int(v[0]))+1 || slices.Min(v) != slices.Max(v) {
						errs[g] = errors.Join(err, fmt.Errorf("a message of %d elements is wrong", len(v)))
						return
					}
					counts[v[0]][g%2]++
				}
			})
		}
		goroutines.Wait()
		if i := slices.IndexFunc(counts[:], func(n [2]int) bool { return n != [2]int{1, 1} }); i >= 0 {
			err = fmt.Errorf("message %d has been received %v times", i, counts[i])
		}
		return errors.Join(append(errs[:], err)...)
	})
}

func TestRecvSliceTakesEmptyMessagesAndDeviceMemory(t *testing.T) {
	bothWays(t, 2, ranktest.OnDevice(emu.Open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		for _, size := range []int{0, 24, 1 << 20} {
			want := noise(3, size)
			if c.Rank() == 0 {
				o, err := ranktest.Memory{Device: d}.Operand(ctx, c, ranktest.InDevice, 8, want)
				if err = errors.Join(err, comm.Send(ctx, c, o.Buffer, 1, 0), o.Free()); err != nil {
					return err
				}
			} else if got, s, err := comm.RecvSlice[byte](ctx, c, 0, 0); err != nil || !slices.Equal(got, want) || s.Len != size {
				return errors.Join(err, fmt.Errorf("a message of %d bytes is wrong, and has the status %+v", size, s))
			}
		}
		return nil
	}))
}

func TestAMessagePastTheLimitOfRecvSliceStays(t *testing.T) {
	const size = 1<<30 + 1
	huge := accel.Host(make([]byte, size)) // only its first page is touched
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
		ctx := t.Context()
		refused := make(chan error)
		go func() {
			_, _, err := comm.RecvSlice[byte](ctx, c, 0, 0)
			refused <- err
		}()
		sent, err := comm.StartSend(c, huge, 0, 0)
		first := <-refused
		_, s, second := comm.RecvSlice[byte](ctx, c, 0, 0)
		_, last := comm.Recv(ctx, c, accel.Host(make([]byte, 1)), 0, 0)
		err = errors.Join(err, ranktest.Says(first, comm.ErrTruncated, "at most 1 GiB"), ranktest.Says(second, comm.ErrTruncated, "at most 1 GiB"),
			ranktest.Says(last, comm.ErrTruncated, "dst has 1"), sent.Wait(ctx))
		if err != nil || s.Len != size {
			t.Errorf("the status is %+v, and the error %v", s, err)
		}
	})
}

func TestASynchronousSendLastsUntilItsReceive(t *testing.T) {
	bothWays(t, 2, func(ctx context.Context, c *comm.Comm) error {
		for _, n := range []int{0, 1, 5000} {
			b := accel.Host(make([]int, n))
			if c.Rank() == 1 {
				_, probeErr := comm.Probe[int](ctx, c, 0, 0)
				err := errors.Join(probeErr, collective.Barrier(ctx, c), collective.Barrier(ctx, c))
				_, recvErr := comm.Recv(ctx, c, b, 0, 0)
				if err := errors.Join(err, recvErr, receives(ctx, c, 0, 1, n)); err != nil {
					return err
				}
				continue
			}
			r, err := comm.StartSendSync(c, b, 1, 0)
			err = errors.Join(err, collective.Barrier(ctx, c))
			if over, _ := r.Test(); over {
				return fmt.Errorf("a send of %d elements is over before its receive", n)
			}
			if err := errors.Join(err, collective.Barrier(ctx, c), r.Wait(ctx), comm.SendSync(ctx, c, one(n), 1, 1)); err != nil {
				return err
			}
		}
		ended, cancel := context.WithCancel(ctx)
		cancel()
		return errors.Join(ranktest.Says(comm.SendSync(ended, c, one(1), 1-c.Rank(), 9), context.Canceled), collective.Barrier(ctx, c))
	})
}

func TestMessagesOfNoRankDoNothing(t *testing.T) {
	commtest.Run(t, 3, func(t *testing.T, c *comm.Comm) {
		ctx, b := t.Context(), one(7)
		var statuses [7]comm.Status
		var errs [9]error
		var found bool
		statuses[0], errs[0] = comm.Recv(ctx, c, b, comm.NoRank, 3)
		statuses[1], errs[1] = comm.Probe[int](ctx, c, comm.NoRank, 3)
		statuses[2], found, errs[2] = comm.TryProbe[int](c, comm.NoRank, 3)
		statuses[3], errs[3] = comm.Sendrecv(ctx, c, b, comm.NoRank, 0, b, comm.NoRank, 0)
		_, statuses[4], errs[4] = comm.RecvValue[string](ctx, c, comm.NoRank, 0)
		_, statuses[5], errs[5] = comm.RecvSlice[int](ctx, c, comm.NoRank, 0)
		started, err := comm.StartRecv(c, b, comm.NoRank, 0)
		<-started.Done()
		var index int
		index, statuses[6], errs[6] = comm.WaitAny(ctx, []comm.Request{{}, started})
		errs[7] = errors.Join(err, comm.Send(ctx, c, b, comm.NoRank, 0), comm.SendSync(ctx, c, b, comm.NoRank, 0), comm.SendValue(ctx, c, "", comm.NoRank, 0))
		errs[8] = ranktest.Says(comm.Send(ctx, c, b, comm.NoRank, -2), nil, "the tag is -2")
		want := slices.Repeat([]comm.Status{{Source: comm.NoRank, Tag: comm.AnyTag}}, len(statuses))
		if err := errors.Join(errs[:]...); err != nil || !slices.Equal(statuses[:], want) || !found || index != 1 || b.Elems()[0] != 7 {
			t.Errorf("got %+v, found: %v, the index %d, the element %d and the error %v", statuses, found, index, b.Elems()[0], err)
		}

		line := []int{comm.NoRank, 0, 1, 2, comm.NoRank}
		if _, err := comm.Sendrecv(ctx, c, b, line[c.Rank()], 0, one(c.Rank()), line[c.Rank()+2], 0); err != nil || b.Elems()[0] != []int{7, 0, 1}[c.Rank()] {
			t.Errorf("a shift along a line gives %v, %v", b.Elems(), err)
		}
	})
}

func TestACommunicatorSaysWhatItIs(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		child, err := c.Split(t.Context(), 3-4*c.Rank(), 0)
		if got, want := fmt.Sprint(c, child), []string{"world world/1:3", "world <nil>"}[c.Rank()]; err != nil || got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
		if child == nil {
			wantError(t, collective.Barrier(t.Context(), child), "negative color")
			defer func() { wantError(t, fmt.Errorf("%v", recover()), "Rank of a nil communicator", "negative color") }()
			child.Rank()
		}
	})
}
