package comm

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// What a receive or a probe may ask for in place of a rank and a tag. Neither is -1, so that
// the rank before rank 0 is an error.
const (
	AnySource = -1 << 31
	AnyTag    = -1 << 31
)

// NoRank may stand for the rank of any send, receive or probe, which then succeeds at once and does nothing. Its
// status has this source, [AnyTag] and no elements. It suits the ranks at the edges of a grid.
const NoRank = -1<<31 + 1

// Status describes a message that has been received or probed.
type Status struct {
	Source, Tag int
	Len         int // elements that were sent, also if they did not all fit
}

// describe fills in m. It does not return a Message, since copying one would slow a short message noticeably.
func describe[T any](m *communicator.Message, c *Comm, verb communicator.Verb, b accel.Buffer[T], peer, tag int) error {
	t, err := fold.TypeOf[T]()
	if err != nil {
		return c.inner().CallError(verb.String(), err)
	}
	m.Verb, m.Buffer, m.Width, m.Peer, m.Tag = verb, *opaque.Unwrap(&b), t.Size, peer, tag
	return nil
}

func do[T any](ctx context.Context, c *Comm, verb communicator.Verb, b accel.Buffer[T], peer, tag int) (Status, error) {
	var m communicator.Message
	if err := describe(&m, c, verb, b, peer, tag); err != nil {
		return Status{}, err
	}
	s, err := c.inner().Do(ctx, &m)
	return Status(s), err
}

func start[T any](m *communicator.Message, c *Comm, verb communicator.Verb, b accel.Buffer[T], peer, tag int) (Request, error) {
	if err := describe(m, c, verb, b, peer, tag); err != nil {
		return Request{}, err
	}
	r, err := c.inner().Start(m)
	return opaque.WrapValue[Request](r), err
}

// Send sends src to a rank, which may be this one, with a tag of 0 or more. It returns once
// src may be used again. Of two messages from one rank that a receive could take, it takes
// the earlier.
//
// Small messages go at once, while the link has room and the receiver not too many unreceived:
// those of up to 256 KiB, or in a job of many ranks of up to 16 KiB at least. Others wait for
// their receive, as does device memory on its way to a rank of the same host, which copies it
// directly. So two ranks that send to each other need [Sendrecv] or [StartSend].
//
// If ctx ends, either the message is whole and Send returns nil, or Send returns the context's error
// and the message is as if never begun. One that a receive has matched is completed, which may take
// longer than ctx allows. Only a receiver that does not run meanwhile breaks c: after two seconds if its
// process is on this host and stopped, and otherwise after [Config.Heartbeat].
func Send[T any](ctx context.Context, c *Comm, src accel.Buffer[T], to, tag int) error {
	_, err := do(ctx, c, communicator.Send, src, to, tag)
	return err
}

// SendSync is a [Send] that returns only once a receive has matched the message, however small that is.
func SendSync[T any](ctx context.Context, c *Comm, src accel.Buffer[T], to, tag int) error {
	m := communicator.Message{Synchronous: true}
	if err := describe(&m, c, communicator.Send, src, to, tag); err != nil {
		return err
	}
	_, err := c.inner().Do(ctx, &m)
	return err
}

// Recv receives a message into the start of dst. One that is longer is [ErrTruncated].
// A message is bytes: it must fill whole elements, and its sender's type is not checked.
//
// If ctx ends before a message has been matched, Recv returns the context's error, and nothing is
// lost. A message that has been matched is completed, as in [Send]. With [AnySource], Recv fails
// with [ErrPeerLost] within a second after any rank has died, or when it has waited for 400 ms
// after all others have closed.
func Recv[T any](ctx context.Context, c *Comm, dst accel.Buffer[T], from, tag int) (Status, error) {
	return do(ctx, c, communicator.Recv, dst, from, tag)
}

// Sendrecv is [Recv] and [Send] at the same time, on buffers that do not overlap. If ctx ends, the
// error's Op is "send" or "recv" if only that half has been given up, and "sendrecv" if both have.
// If the send has been given up and the receive has an error of its own, the error matches both.
func Sendrecv[T any](ctx context.Context, c *Comm, dst accel.Buffer[T], from, recvTag int, src accel.Buffer[T], to, sendTag int) (Status, error) {
	var recv, send communicator.Message
	if err := describe(&recv, c, communicator.Recv, dst, from, recvTag); err != nil {
		return Status{}, err
	}
	send.Verb, send.Buffer, send.Width, send.Peer, send.Tag = communicator.Send, *opaque.Unwrap(&src), recv.Width, to, sendTag
	s, err := c.inner().Sendrecv(ctx, &recv, &send)
	return Status(s), err
}

// Probe waits for a message that [Recv] could take, and describes it as elements of T
// without taking it. For a message from [SendValue], T is byte.
func Probe[T any](ctx context.Context, c *Comm, from, tag int) (Status, error) {
	return do(ctx, c, communicator.Probe, accel.Buffer[T]{}, from, tag)
}

// TryProbe is [Probe] without waiting: it reports whether there is such a message yet. A rank
// that has died is an error, as in Probe, and one that has closed is not.
func TryProbe[T any](c *Comm, from, tag int) (Status, bool, error) {
	var m communicator.Message
	if err := describe(&m, c, communicator.Probe, accel.Buffer[T]{}, from, tag); err != nil {
		return Status{}, false, err
	}
	s, found, err := c.inner().TryProbe(&m)
	return Status(s), found, err
}

// StartSend is [Send] without waiting. The message has its place in the order on return.
func StartSend[T any](c *Comm, src accel.Buffer[T], to, tag int) (Request, error) {
	return start(&communicator.Message{}, c, communicator.Send, src, to, tag)
}

// StartSendSync is [SendSync] without waiting. The request is over once a receive has matched the message.
func StartSendSync[T any](c *Comm, src accel.Buffer[T], to, tag int) (Request, error) {
	return start(&communicator.Message{Synchronous: true}, c, communicator.Send, src, to, tag)
}

// StartRecv is [Recv] without waiting. Receives take messages in the order of their starts.
func StartRecv[T any](c *Comm, dst accel.Buffer[T], from, tag int) (Request, error) {
	return start(&communicator.Message{}, c, communicator.Recv, dst, from, tag)
}
