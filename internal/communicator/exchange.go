package communicator

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/gompirun/gompi/internal/offload"
)

var messages = sync.Pool{New: func() any { return new(message) }}

// open checks some messages, and begins a visit unless it fails.
func (c *Comm) open(ctx context.Context, all ...*Message) error {
	err := c.visit(ctx)
	if err != nil {
		return c.Reject(all[0].Verb.String(), err)
	}
	for _, args := range all {
		if err = c.checkMessage(args); err == nil {
			err = c.group.Err()
		}
		if err != nil {
			c.group.Depart()
			return c.Reject(args.Verb.String(), err)
		}
	}
	return nil
}

// Do sends, receives or probes, and waits for that.
func (c *Comm) Do(ctx context.Context, args *Message) (Status, error) {
	if err := c.open(ctx, args); err != nil {
		return Status{}, err
	}
	if s, done := c.shortcut(args); done {
		c.group.Depart()
		return s, nil
	}
	m := messages.Get().(*message)
	if m.start(c, args); !m.Advance() {
		one := [...]Request{{message: m}}
		awaitAny(ctx, c.group.Job.Office, one[:], one[:])
	}
	s, err := m.result(ctx)
	messages.Put(m)
	c.group.Depart()
	return s, err
}

// shortcut carries out a short message between neighbours' host memory, if that needs no request.
func (c *Comm) shortcut(args *Message) (Status, bool) {
	const short = 8 << 10
	g, v := c.group, &args.Buffer
	if args.Peer < 0 || args.Tag < 0 || v.Size() > short || args.Verb == Probe || v.OnDevice() {
		return Status{}, false
	}
	if args.Verb == Send {
		return Status{}, g.Job.Endpoint.SendNow(g.Members[args.Peer], g.Context, int64(args.Tag), v.Bytes())
	}
	s := Status{args.Peer, args.Tag, v.Size() / args.Width}
	return s, g.Job.Endpoint.RecvNow(g.Members[args.Peer], g.Context, int64(args.Tag), v.Bytes())
}

// Sendrecv does both at once.
func (c *Comm) Sendrecv(ctx context.Context, recv, send *Message) (Status, error) {
	if some, _ := offload.Overlap(recv.Buffer, send.Buffer); some {
		return Status{}, c.Reject("sendrecv", errors.New("dst and src overlap"))
	}
	if err := c.open(ctx, recv, send); err != nil {
		return Status{}, err
	}
	defer c.group.Depart()
	in, out := messages.Get().(*message), messages.Get().(*message)
	defer messages.Put(in)
	defer messages.Put(out)
	out.start(c, send)
	in.start(c, recv)
	// Either may need this rank in order to get on, so neither is waited for alone.
	both := [...]Request{{message: out}, {message: in}}
	first := awaitAny(ctx, c.group.Job.Office, both[:], both[:])
	_, _ = both[first].message.result(ctx) // a failure ends the other too
	awaitAny(ctx, c.group.Job.Office, both[1-first:2-first], both[:])
	_, sendErr := out.result(ctx)
	s, err := in.result(ctx)
	return s, cmp.Or(sendErr, err)
}

// Start begins a send or a receive that advances by itself.
func (c *Comm) Start(args *Message) (Request, error) {
	if err := c.open(context.Background(), args); err != nil {
		return Request{}, err
	}
	defer c.group.Depart()
	m := &message{detached: true}
	m.start(c, args)
	c.group.Job.Office.Detach(&m.Detached, c.group.Context)
	return Request{message: m}, nil
}

// TryProbe is a probe that does not wait.
func (c *Comm) TryProbe(args *Message) (s Status, found bool, err error) {
	ctx := context.Background()
	if err := c.open(ctx, args); err != nil {
		return s, false, err
	}
	defer c.group.Depart()
	m := messages.Get().(*message)
	defer messages.Put(m)
	if m.start(c, args); !m.Advance() {
		c.group.Job.Office.Progress()
	}
	if m.Cancel(); m.Err != nil {
		return s, false, nil
	}
	s, err = m.result(ctx)
	return s, true, err
}
