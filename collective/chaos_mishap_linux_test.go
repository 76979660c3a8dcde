package collective_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// mishap is what happens to the victim of a round.
type mishap string

const (
	kill       mishap = "kill"
	stop       mishap = "stop"       // its process is stopped for a while
	disconnect mishap = "disconnect" // all its connections are reset
	cancel     mishap = "cancel"     // the context of its calls is cancelled
	cutStripe  mishap = "cut stripe" // one of the sockets over which it spreads its large transfers is reset
)

// resets reports whether the mishap breaks connections of a rank that lives on.
func (m mishap) resets() bool { return m == disconnect || m == cutStripe }

// openStripes exchanges large blocks until all ranks have stripes, if one is to be cut.
func (r *chaosRank) openStripes(ctx context.Context, world *comm.Comm) (err error) {
	if r.mishap != cutStripe {
		return nil
	}
	size := world.Size() * 128 << 10
	in, out := accel.Host(make([]byte, size)), accel.Host(make([]byte, size))
	for open := false; !open && err == nil; {
		if err = collective.Alltoall(ctx, world, in, out); err == nil {
			open, err = collective.AllreduceValue(ctx, world, ranktest.Stripes() >= 2*(world.Size()-1), reduce.And)
		}
	}
	if err != nil {
		return err
	}
	return r.awaitOthersOnVictim(ctx, world)
}

// findVictim gives the rank after the victim the victim's process, if that is to be stopped.
func (r *chaosRank) findVictim(ctx context.Context, world *comm.Comm) error {
	if r.mishap != stop {
		return nil
	}
	pid := []int{os.Getpid()}
	err := collective.Bcast(ctx, world, accel.Host(pid), r.victim)
	switch {
	case err != nil || r.worldRank != (r.victim+1)%world.Size():
		return err
	case pid[0] <= 1 || pid[0] == os.Getpid():
		return fmt.Errorf("the victim cannot be process %d", pid[0])
	}
	r.toStop, err = os.FindProcess(pid[0])
	return err
}

// schedule has the mishap happen at a random time, and all ranks call it. It returns the context for the calls
// that may be cancelled, and a channel that is closed when this rank's part in the mishap is over.
func (r *chaosRank) schedule(ctx context.Context) (context.Context, <-chan struct{}) {
	after := time.Duration(r.common.Int64N(int64(r.scenario.window) >> r.common.IntN(3)))
	pause := time.Duration(r.common.IntN(120)) * time.Millisecond
	over, cancelCalls := make(chan struct{}), func() {}
	if r.mishap == cancel && r.worldRank == r.victim {
		ctx, cancelCalls = context.WithCancel(ctx)
	}
	time.AfterFunc(after, func() {
		defer close(over)
		cancelCalls()
		switch {
		case r.toStop != nil:
			_ = r.toStop.Signal(unix.SIGSTOP) // a rank that is gone shows in its own outcome
			time.Sleep(pause)
			_ = r.toStop.Signal(unix.SIGCONT)
		case r.worldRank != r.victim:
		case r.mishap == kill:
			killThisProcess()
		case r.mishap == disconnect:
			ranktest.ResetConnections()
		case r.mishap == cutStripe:
			ranktest.ResetOneStripe()
		}
	})
	return ctx, over
}

func killThisProcess() {
	_ = unix.Kill(os.Getpid(), unix.SIGKILL) // the test checks that it died
	time.Sleep(hangAfter)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// unexplained returns err, which a call on c has returned, unless the mishap explains it.
func (r *chaosRank) unexplained(c *comm.Comm, err error) error {
	cause, _ := errors.AsType[*comm.Error](err)
	switch victim := slices.Index(c.WorldRanks(), r.victim); {
	case err == nil:
		return nil
	case cause == nil || errors.Is(err, errDamaged) || !errors.Is(err, comm.ErrBroken):
	case r.mishap == kill && errors.Is(err, comm.ErrPeerLost) && cause.Rank == victim,
		r.mishap == cancel && errors.Is(err, context.Canceled) && cause.Rank == victim,
		r.mishap.resets() && errors.Is(err, comm.ErrPeerLost):
		return nil
	}
	return fmt.Errorf("the mishap does not explain the error: %w", err)
}
