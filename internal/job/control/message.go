package control

import (
	"encoding/binary"
	"io"

	"github.com/gompirun/gompi/internal/wire"
)

// kind is the kind of a request or of its reply. Acting on a request twice does no harm.
type kind uint8

const (
	// ack replies that the rank is there. After a ping or a statusQuery, the number is the
	// communicator's activity.
	ack kind = iota + 1
	// commClosed replies that the rank has closed the communicator.
	commClosed
	// gone stands in for the reply of a rank that has closed or died.
	gone
	// commBroken carries the fault that has broken a communicator. It is a request or a reply.
	commBroken
	// ping asks whether the rank has the communicator, and what its latest collective is.
	ping
	// poke is a ping to a rank that the sender waits for. It also asks that all links be read, and that
	// a closed communicator be announced on the link, behind its messages. If the sender waits in a
	// collective, the number is the collective's sequence number, and the body is its signature.
	poke
	// leaving tells a witness that the sender is closing the job.
	leaving
	// departureQuery asks a witness about the rank with the given number, which no longer listens. The
	// number of the reply is its p2p.PeerState.
	departureQuery
	// waitQuery asks whom the rank is blocked on. The body of the reply is a blockage.
	waitQuery
	// deadlockFound asks the lowest rank of a circle to log it. The body is the circle, a line feed, and the waits.
	deadlockFound
	// recall asks that the exported allocation with the given number be unmapped. The number of the reply
	// is stillMapped if that has to wait.
	recall
	// reportStall asks for a report on the collective with the given sequence number. The body
	// describes that collective.
	reportStall
	// statusQuery asks what the rank is doing. The body of the reply says so.
	statusQuery
	// shrinkStep is a request or a reply of package agreement. The number is its kind, and the body is
	// its decision.
	shrinkStep
)

// recallAll is the number of a recall that is for all the sender's allocations.
const recallAll = 0

// stillMapped replies to a recall that the allocation will be unmapped later, and not be accessed meanwhile.
const stillMapped = 1

// message is a request or a reply. In package wire's body, the context and the number come first,
// with 8 bytes each.
type message struct {
	kind    kind
	context uint64
	number  uint64
	body    []byte
}

const (
	fixedSize = 16
	// maxBody has space for one bit for each of a million ranks.
	maxBody = 129 << 10
)

func bodySizes(k kind) (least, greatest int, ok bool) {
	return fixedSize, fixedSize + maxBody, k >= ack && k <= shrinkStep
}

func (m message) write(w io.Writer) error {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, fixedSize+len(m.body)), m.context)
	body = binary.BigEndian.AppendUint64(body, m.number)
	_, err := w.Write(wire.Message[kind]{Kind: m.kind, Body: append(body, m.body...)}.Encode())
	return err
}

func readMessage(r io.Reader) (message, error) {
	m, err := wire.Read(r, bodySizes)
	if err != nil {
		return message{}, err
	}
	return message{m.Kind, binary.BigEndian.Uint64(m.Body), binary.BigEndian.Uint64(m.Body[8:]), m.Body[fixedSize:]}, nil
}
