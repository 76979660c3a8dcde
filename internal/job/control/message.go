package control

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/gompirun/gompi/internal/wire"
)

// kind is the kind of a request or of its reply. Acting on a request twice does no harm.
type kind uint8

const (
	// noReply stands for a reply that has not come. It is never sent.
	noReply kind = iota
	// ack replies that the rank is there.
	ack
	// commClosed replies that the rank has closed the communicator.
	commClosed
	// gone stands in for the reply of a rank that has closed or died.
	gone
	// slow stands in for the reply of a rank that has given none for as long as a survey waits.
	slow
	// silent stands in for the reply of a rank that has given none for the heartbeat.
	silent
	// commBroken carries the fault that has broken a communicator. It is a request or a reply. As a request it
	// is a notice, whose number is passOn if it is being flooded.
	commBroken
	// memberDied is a notice that is always flooded. The body is the rank that has died.
	memberDied
	// relayStart asks that a question be put to some ranks. The body is the question, and the number identifies it
	// among the sender's. The reply is that of a relayPoll.
	relayStart
	// relayPoll asks for the replies so far to the question with the given number. The number of the reply is
	// relayEnded if there will be no more.
	relayPoll
	// progressQuery asks how far the rank has got with the collective that has the given sequence number. The
	// reply is a commBroken without a body if the communicator is broken.
	progressQuery
	// presenceQuery asks whether the rank has the communicator. The number of the reply may be isWatcher. If the
	// rank is gone, it is its p2p.PeerState, as far as its link has shown that.
	presenceQuery
	// poke pings a rank that the sender waits for. It also asks that all links be read, and that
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
	// describes that collective. The number of the reply is passOn if the rank sees to it.
	reportStall
	// statusQuery asks what the rank is doing. The body of the reply says so.
	statusQuery
	// historyQuery asks for the rank's history, which is the body of the reply. A number above 0 is one more than the member
	// that means to log the histories of a broken communicator. That of the reply is the same for the member that has logged
	// them, or else for the first that has asked so.
	historyQuery
	// awaitHistories asks that those be logged, and has its reply when they are, or when the rank has found that another
	// member logs them. The body is the fault. The number of the reply is one more than the member that logs.
	awaitHistories
	// historiesLogged says that a member has logged those. The number is one more than that member.
	historiesLogged
	// shrinkStep is a request or a reply of package agreement, which is its body.
	shrinkStep
)

// canBeRelayed reports whether a request means the same whichever rank it comes from.
func (k kind) canBeRelayed() bool {
	switch k {
	case commBroken, memberDied, progressQuery, presenceQuery, departureQuery, waitQuery, deadlockFound, reportStall, statusQuery,
		historyQuery, awaitHistories, historiesLogged, shrinkStep:
		return true
	}
	return false
}

// passOn asks a member to pass a notice on. As the number of the reply, it says that the member does.
const passOn = 1

// relayEnded replies to a relayPoll that the survey has ended.
const relayEnded = 1

// isWatcher replies to a presenceQuery that the rank surveys the members that follow it.
const isWatcher = 1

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
	// maxBody has space for a question to half of the largest job, with one bit for each rank in its request.
	maxBody = 129 << 10
)

func bodySizes(k kind) (least, greatest int, ok bool) {
	return fixedSize, fixedSize + maxBody, k >= ack && k <= shrinkStep
}

func (m message) equal(other message) bool {
	return m.kind == other.kind && m.context == other.context && m.number == other.number && bytes.Equal(m.body, other.body)
}

func (m message) encode() []byte {
	body := binary.BigEndian.AppendUint64(make([]byte, 0, fixedSize+len(m.body)), m.context)
	body = binary.BigEndian.AppendUint64(body, m.number)
	return wire.Message[kind]{Kind: m.kind, Body: append(body, m.body...)}.Encode()
}

func (m message) write(w io.Writer) error {
	_, err := w.Write(m.encode())
	return err
}

func encodeRank(rank int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(rank)) }

// decodeRank undoes encodeRank, and reports whether the result is a rank in a job of some size.
func decodeRank(b []byte, size int) (rank int, ok bool) {
	if len(b) != 4 || binary.BigEndian.Uint32(b) >= uint32(size) {
		return 0, false
	}
	return int(binary.BigEndian.Uint32(b)), true
}

func readMessage(r io.Reader) (message, error) {
	m, err := wire.Read(r, bodySizes)
	if err != nil {
		return message{}, err
	}
	return message{m.Kind, binary.BigEndian.Uint64(m.Body), binary.BigEndian.Uint64(m.Body[8:]), m.Body[fixedSize:]}, nil
}
