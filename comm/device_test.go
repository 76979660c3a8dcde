package comm_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// onEachDevice runs two processes with a device, of each back end and over each transport.
func onEachDevice(t *testing.T, body func(context.Context, *comm.Comm, *accel.Device) error) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		overEachTransport(t, func(t *testing.T, cfg comm.Config) {
			ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, ranktest.OnDevice(open, ranktest.First, body))
		})
	})
}

// untilItIsWhole repeats a call with deadlines that grow, until it returns something else than the deadline.
func untilItIsWhole(ctx context.Context, call func(context.Context) error) error {
	for limit := 10 * time.Microsecond; ; limit += limit / 2 {
		short, cancel := context.WithTimeout(ctx, rand.N(limit))
		err := call(short)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, comm.ErrBroken) || ctx.Err() != nil {
			return err
		}
	}
}

// All messages have one tag, so one that is lost or arrives twice shows in the next.
func TestDeadlinesLoseNoMessageOfAnyDevice(t *testing.T) {
	onEachDevice(t, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		random := rand.New(rand.NewPCG(1, uint64(c.Rank())))
		for i := range 24 {
			want := noise(uint64(i), []int{8, 100 << 10, 2<<20 + 8}[i%3])
			where, contents := ranktest.AllPlaces[random.IntN(len(ranktest.AllPlaces))], want
			if c.Rank() == 1 {
				contents = make([]byte, len(want))
			}
			x, err := ranktest.Memory{Device: d}.Operand(ctx, c, where, 8, contents)
			if err != nil {
				return err
			}
			err = untilItIsWhole(ctx, func(ctx context.Context) error {
				if c.Rank() == 0 {
					return comm.Send(ctx, c, x.Buffer, 1, 0)
				}
				return errorOf(comm.Recv(ctx, c, x.Buffer, 0, 0))
			})
			if err := errors.Join(err, x.Holds(nil, want), x.Free()); err != nil {
				return fmt.Errorf("message %d, in %s memory: %w", i, where, err)
			}
		}
		return collective.Barrier(ctx, c)
	})
}

// The sender frees its buffer at once, so the messages also show that the memory lasts as long as they do.
func TestABacklogOfDeviceMessagesHoldsBoundedStaging(t *testing.T) {
	const messages, bound = 500, 32 << 20 // staging for each message would take several times that
	want := noise(1, 8*messages)
	onEachDevice(t, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		// A neighbour can map device memory, but managed memory has to be staged.
		for _, where := range []ranktest.Place{ranktest.InDevice, ranktest.InManaged} {
			x, err := ranktest.Memory{Device: d}.Operand(ctx, c, where, 8, [][]byte{want, make([]byte, len(want))}[c.Rank()])
			requests := make([]comm.Request, messages)
			for turn := range 2 { // all sends are started before the first receive
				for i := 0; i < messages && err == nil && turn == c.Rank(); i++ {
					part := x.Buffer.Slice(8*i, 8*i+8)
					if c.Rank() == 0 {
						requests[i], err = comm.StartSend(c, part, 1, 0)
					} else {
						requests[i], err = comm.StartRecv(c, part, 0, 0)
					}
				}
				err = errors.Join(err, collective.Barrier(ctx, c))
			}
			switch {
			case err != nil:
			case c.Rank() == 0:
				err = errors.Join(x.Free(), comm.WaitAll(ctx, requests...))
			default:
				err = errors.Join(comm.WaitAll(ctx, requests...), x.Holds(nil, want), x.Free())
			}
			if held := d.Stats().StagingHeld; err == nil && held > bound {
				err = fmt.Errorf("staging holds %d bytes", held)
			}
			if err != nil {
				return fmt.Errorf("in %s memory: %w", where, err)
			}
		}
		return collective.Barrier(ctx, c)
	})
}
