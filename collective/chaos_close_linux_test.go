package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// The victim and the reader print these, and no round may have both.
const (
	deliveryPromised = "the victim's sends and its Close have succeeded"
	deliveryFailed   = "the reader has not got all of the victim's messages"
)

// lastSizes are the sizes of the messages that a rank sends before it closes. The last waits for its receive.
var lastSizes = [...]int{8, 30 << 10, 0, 100 << 10, 1 << 20}

// amidClose has all ranks but one send messages to that one, and close at once. Meanwhile they have calls under
// way on another communicator, which therefore breaks.
func (r *chaosRank) amidClose(ctx context.Context, world *comm.Comm) error {
	other, err := world.Dup(ctx)
	if err == nil {
		err = r.awaitOthersOnVictim(ctx, world)
	}
	if err != nil {
		return err
	}
	reader := (r.victim + 1) % world.Size()
	if r.worldRank == reader {
		_, over := r.schedule(ctx)
		defer func() { <-over }()
		return r.readLastMessages(ctx, world)
	}
	started, err := r.sendLastMessages(ctx, world, reader)
	if err != nil {
		return err
	}
	exposed, over := r.schedule(ctx)
	defer func() { <-over }()
	var calls errgroup.Group
	calls.Go(func() error { return endsWithClose(collective.Barrier(exposed, other)) })
	calls.Go(func() error {
		_, err := comm.Recv(exposed, other, accel.Buffer[byte]{}, comm.AnySource, 0)
		return endsWithClose(err)
	})
	closeErr, sendErr := world.Close(), started.Wait(ctx)
	if r.worldRank == r.victim && closeErr == nil && sendErr == nil {
		fmt.Println(deliveryPromised)
	}
	if r.worldRank == r.victim && r.mishap.resets() {
		sendErr = nil
	}
	return errors.Join(r.unexplainedInClose(closeErr), sendErr, calls.Wait())
}

// unexplainedInClose returns an error of Close, unless it is about messages that were on a connection when that
// was reset.
func (r *chaosRank) unexplainedInClose(err error) error {
	said := " may not have been delivered"
	if r.worldRank != r.victim {
		said = fmt.Sprint("messages to rank ", r.victim, said)
	}
	if r.mishap.resets() && ranktest.Says(err, nil, said) == nil {
		return nil
	}
	return err
}

// awaitOthersOnVictim keeps the victim from going on before all others have got this far.
func (r *chaosRank) awaitOthersOnVictim(ctx context.Context, world *comm.Comm) error {
	const tag = 99 // no scenario uses it
	if r.worldRank != r.victim {
		return comm.Send(ctx, world, accel.Buffer[byte]{}, r.victim, tag)
	}
	for range world.Size() - 1 {
		if _, err := comm.Recv(ctx, world, accel.Buffer[byte]{}, comm.AnySource, tag); err != nil {
			return err
		}
	}
	return nil
}

// endsWithClose returns an error unless err is that of a call which could never have succeeded.
func endsWithClose(err error) error {
	if errors.Is(err, comm.ErrClosed) || errors.Is(err, comm.ErrPeerLost) || errors.Is(err, context.Canceled) {
		return nil
	}
	return fmt.Errorf("a call that was under way in Close ended with the error %w", err)
}

// sendLastMessages returns the request of the last message, which it only starts.
func (r *chaosRank) sendLastMessages(ctx context.Context, world *comm.Comm, reader int) (last comm.Request, err error) {
	for i, size := range lastSizes {
		if err = last.Wait(ctx); err == nil {
			last, err = comm.StartSend(world, accel.Host(payload(r.worldRank, 1, i, size)), reader, 1)
		}
		if err != nil {
			break
		}
	}
	return last, err
}

// readLastMessages reads those of the victim last, since its loss breaks the communicator.
func (r *chaosRank) readLastMessages(ctx context.Context, world *comm.Comm) error {
	for step := 1; step < world.Size(); step++ {
		from := (r.worldRank + step) % world.Size()
		for i, size := range lastSizes {
			got := make([]byte, size)
			switch _, err := comm.Recv(ctx, world, accel.Host(got), from, 1); {
			case err != nil && from == r.victim && r.mishap != cancel:
				fmt.Println(deliveryFailed, err)
				return r.unexplained(world, err)
			case err != nil:
				return err
			case !bytes.Equal(got, payload(from, 1, i, size)):
				return fmt.Errorf("message %d of rank %d is damaged", i, from)
			}
		}
	}
	return nil
}
