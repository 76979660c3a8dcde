package collective_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// Each rank sends a series of messages to each rank, itself included, with each tag, and has a goroutine for each
// series. A message of no bytes ends the series. The others differ by their place in it, so one that is lost,
// repeated or out of order is damaged for its receiver.

// longestByTag bounds the messages of each tag. Those of odd tags are received from any source.
var longestByTag = [...]int{64, 4 << 10, 40 << 10, 300 << 10, 1 << 20}

// payload returns bytes that are different for each message.
func payload(from, tag, place, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], uint64(from<<48|tag<<32|place))
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(b) // it never fails
	return b
}

// inSeries returns the message at a place in a series.
func inSeries(from, tag, place int) []byte {
	random := rand.New(rand.NewPCG(uint64(from<<8|tag), uint64(place)))
	return payload(from, tag, place, 8+random.IntN(longestByTag[tag]>>random.IntN(3)-8))
}

// exchange is one rank's part in all the series of a communicator.
type exchange struct {
	*chaosRank
	c       *comm.Comm
	exposed context.Context
	over    <-chan struct{}
}

func (r *chaosRank) amidMessages(ctx context.Context, world *comm.Comm) error {
	return r.endure(ctx, world, 1, func(exposed context.Context, c *comm.Comm, over <-chan struct{}) error {
		e := exchange{r, c, exposed, over}
		if err := e.run(ctx); err != nil {
			return err
		}
		if err := collective.Barrier(ctx, c); err != nil {
			return err
		}
		s, found, err := comm.TryProbe[byte](c, comm.AnySource, comm.AnyTag)
		if found {
			return fmt.Errorf("the message %+v is left over", s)
		}
		return err
	})
}

// run returns the errors that the mishap does not explain, or else one that it does. A cancellation explains none.
func (e exchange) run(ctx context.Context) error {
	var all sync.WaitGroup
	results := make(chan error, 2*len(longestByTag)*e.c.Size())
	for tag := range longestByTag {
		for peer := range e.c.Size() {
			if tag < 3 || peer == (e.c.Rank()+tag)%e.c.Size() {
				all.Go(func() { results <- e.sendSeries(ctx, peer, tag) })
			}
			if tag%2 == 0 && (tag < 3 || e.c.Rank() == (peer+tag)%e.c.Size()) {
				all.Go(func() { results <- e.receiveSeries(ctx, peer, tag, 1) })
			}
		}
	}
	all.Go(func() { results <- e.receiveSeries(ctx, comm.AnySource, 1, e.c.Size()) })
	all.Go(func() { results <- e.receiveSeries(ctx, comm.AnySource, 3, 1) })
	all.Wait()
	close(results)
	var explained error
	for err := range results {
		if err != nil && (e.mishap == cancel || e.unexplained(e.c, err) != nil) {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
		explained = errors.Join(explained, err)
	}
	return explained
}

func (e exchange) operand(ctx context.Context, contents []byte) (ranktest.Operand, error) {
	places := e.program.places
	return ranktest.Memory{Device: e.program.device}.Operand(ctx, e.c, places[rand.IntN(len(places))], 8, contents)
}

func (e exchange) sendSeries(ctx context.Context, to, tag int) error {
	for place := 0; ; place++ {
		var message []byte
		if place < 2 || !closed(e.over) {
			message = inSeries(e.c.Rank(), tag, place)
		}
		src, err := e.operand(ctx, message)
		if err != nil {
			return err
		}
		err = e.retry(ctx, func(ctx context.Context) error { return sendInAnyForm(ctx, e.c, src.Buffer, to, tag) })
		if err := errors.Join(src.Holds(nil, nil), src.Free()); err != nil {
			return fmt.Errorf("the source of message %d with tag %d: %w", place, tag, err)
		}
		if err != nil || message == nil {
			return err
		}
	}
}

// receiveSeries receives until some series have ended.
func (e exchange) receiveSeries(ctx context.Context, from, tag, series int) error {
	for places := map[int]int{}; series > 0; {
		dst, err := e.operand(ctx, make([]byte, longestByTag[tag]))
		if err != nil {
			return err
		}
		var s comm.Status
		err = e.retry(ctx, func(ctx context.Context) (err error) {
			s, err = receiveInAnyForm(ctx, e.c, dst.Buffer, from, tag)
			return err
		})
		switch {
		case err != nil:
		case s.Len == 0:
			series--
		default:
			if err = dst.Holds(nil, inSeries(s.Source, tag, places[s.Source])); err != nil {
				err = fmt.Errorf("message %d of its series, %+v, is damaged: %w", places[s.Source], s, err)
			}
			places[s.Source]++
		}
		if err := errors.Join(err, dst.Free()); err != nil {
			return err
		}
	}
	return nil
}

// retry makes a call with random deadlines, until it ends in another way than by its context.
func (e exchange) retry(ctx context.Context, call func(context.Context) error) error {
	for limit := 100 * time.Microsecond << rand.IntN(8); ; limit = min(2*limit, time.Second) {
		parent := e.exposed
		if parent.Err() != nil {
			parent = ctx
		}
		attempt, release := context.WithTimeout(parent, rand.N(limit))
		err := call(attempt)
		ended := attempt.Err()
		release()
		if ended == nil || !errors.Is(err, ended) || errors.Is(err, comm.ErrBroken) || ctx.Err() != nil {
			return err
		}
	}
}

func sendInAnyForm(ctx context.Context, c *comm.Comm, src accel.Buffer[byte], to, tag int) error {
	if rand.IntN(2) == 0 {
		return comm.Send(ctx, c, src, to, tag)
	}
	r, err := comm.StartSend(c, src, to, tag)
	if err == nil {
		_, err = awaitInAnyForm(ctx, r)
	}
	return err
}

func receiveInAnyForm(ctx context.Context, c *comm.Comm, dst accel.Buffer[byte], from, tag int) (comm.Status, error) {
	switch rand.IntN(3) {
	case 0:
		return comm.Recv(ctx, c, dst, from, tag)
	case 1:
		s, err := comm.Probe[byte](ctx, c, from, tag)
		if err != nil {
			return s, err
		}
		return comm.Recv(ctx, c, dst, s.Source, s.Tag)
	}
	r, err := comm.StartRecv(c, dst, from, tag)
	if err != nil {
		return comm.Status{}, err
	}
	return awaitInAnyForm(ctx, r)
}

func awaitInAnyForm(ctx context.Context, r comm.Request) (comm.Status, error) {
	switch rand.IntN(4) {
	case 0:
		_, s, err := comm.WaitAny(ctx, []comm.Request{{}, r})
		return s, err
	case 1:
		select {
		case <-r.Done():
		case <-ctx.Done():
		}
	case 2:
		for over := false; !over && ctx.Err() == nil; time.Sleep(100 * time.Microsecond) {
			over, _ = r.Test() // Wait gives the error again
		}
	}
	err := r.Wait(ctx)
	return r.Status(), err
}
