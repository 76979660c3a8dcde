package comm

import (
	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Transfer is a send or a receive for [Enqueue]. It can be enqueued any number of times.
type Transfer struct{ transferBox }

type transferBox = opaque.Box[communicator.Transfer]

func transfer[T any](c *Comm, verb communicator.Verb, b accel.Buffer[T], peer, tag int) Transfer {
	t := communicator.Transfer{Comm: c.inner()}
	t.Err = describe(&t.Message, c, verb, b, peer, tag)
	return opaque.WrapValue[Transfer](t)
}

// SendOp describes a [Send]. Enqueue checks the arguments.
func SendOp[T any](c *Comm, src accel.Buffer[T], to, tag int) Transfer {
	return transfer(c, communicator.Send, src, to, tag)
}

// RecvOp describes a [Recv]. Enqueue checks the arguments.
func RecvOp[T any](c *Comm, dst accel.Buffer[T], from, tag int) Transfer {
	return transfer(c, communicator.Recv, dst, from, tag)
}

// Enqueue returns at once. The transfers begin when the work queued on s so far is complete, and
// later work begins when all of them are. They proceed together, so ranks that send to each other
// put the send and the receive in one group. They may be of different communicators, and match
// ordinary sends and receives, among which they take their places when they begin. The buffer of
// a receive overlaps no other.
//
// Device memory passes through pinned memory, of which s keeps as much as its largest group needs.
// If a transfer fails, as a receive does whose message is too long, so does s. Wait for s before
// closing a communicator. Transfers cannot be captured in a graph.
func Enqueue(s *accel.Stream, group ...Transfer) error {
	transfers := make([]communicator.Transfer, len(group))
	for i := range group {
		transfers[i] = *opaque.Unwrap(&group[i])
	}
	return communicator.Enqueue(opaque.Unwrap(s), transfers)
}
