package comm

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/communicator/govalue"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
)

// SendValue is [Send] for a Go value, which [RecvValue] receives. A value without pointers, a slice of such values
// and a string are sent as their bytes, unexported fields included. Any other is encoded by [encoding/gob], and under its
// rules: only exported fields are sent, the types inside interfaces must be registered, and pointers must form no
// cycle. The limit is 1 GiB, as encoded.
func SendValue[T any](ctx context.Context, c *Comm, v T, to, tag int) error {
	b, err := govalue.Message(&v)
	if err != nil {
		return c.inner().CallError(communicator.Send.String(), err)
	}
	m := communicator.Message{Verb: communicator.Send, Buffer: offload.BytesView(b), Width: 1, Peer: to, Tag: tag, Value: true}
	_, err = c.inner().Do(ctx, &m)
	return err
}

// RecvValue is [Recv] for a message from [SendValue]. It matches and receives in one step, so any number of goroutines may
// wait for the same tag. The Len of the status is 1.
//
// A value of another type than T, or a message from a buffer, is [ErrMismatch]. The message has then been received, the
// status says whose it was, and c still works.
func RecvValue[T any](ctx context.Context, c *Comm, from, tag int) (v T, _ Status, err error) {
	m := communicator.Message{Verb: communicator.Recv, Width: 1, Peer: from, Tag: tag, Value: true, Limit: govalue.MaxMessage, Received: new([]byte)}
	s, err := c.inner().Do(ctx, &m)
	if err != nil || from == NoRank {
		return v, Status(s), err
	}
	s.Len = 1
	encoded, name, id, err := govalue.Open(*m.Received)
	switch want := govalue.TypeOf[T](); {
	case err != nil:
	case id != want.ID:
		sent, wanted := govalue.Names(string(name), want.Name)
		err = fault.MessageMismatch("rank %d sent a value of type %s, and this rank expects %s", s.Source, sent, wanted)
	default:
		v, err = govalue.Decode[T](encoded, true)
	}
	return v, Status(s), c.inner().CallError(communicator.Recv.String(), err)
}

// RecvSlice is [Recv] for a message of unknown length, into a new slice. Unlike a [Probe] and a Recv, it matches and receives
// in one step, so any number of goroutines may wait for the same tag.
//
// A message of more than 1 GiB is [ErrTruncated]. It then stays where it is, for a Recv, and the status describes it.
func RecvSlice[T any](ctx context.Context, c *Comm, from, tag int) ([]T, Status, error) {
	m := communicator.Message{Limit: govalue.MaxSize, Received: new([]byte)}
	if err := describe(&m, c, communicator.Recv, accel.Buffer[T]{}, from, tag); err != nil {
		return nil, Status{}, err
	}
	s, err := c.inner().Do(ctx, &m)
	if err != nil {
		return nil, Status(s), err
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(*m.Received))), s.Len), Status(s), nil
}
