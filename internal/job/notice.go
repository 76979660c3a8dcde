package job

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
)

// Every notice is answered with another, and acting on one twice does no harm.
type noticeKind uint8

const (
	// present answers that the rank is there, and has nothing to add.
	present noticeKind = iota + 1
	// left answers that it has closed the group, when it had written number frames to the asker.
	left
	// absent stands for the answer of a rank that is gone.
	absent
	// broke carries the fault that broke a group. It is also an answer.
	broke
	// probe says that its sender has waited long: in collective number with the signature
	// in the body, or else for a message. The answer's number is the group's activity.
	probe
	// recall asks that an exported allocation be unmapped, or all of them for number 0.
	recall
	// stalled asks for a report on collective number, which the body describes.
	stalled
	// where asks for the group's activity as the answer's number, and the rank's whereabouts.
	where
	// survey asks how far a rank has got in shrinking a group. Number is 1 + the member that
	// is to decide, or 0 if that is not the sender.
	survey
	// willing answers that the rank has called Shrink.
	willing
	// decided carries the outcome of shrinking, from member number-1. It is also an answer.
	decided
)

const (
	noticeVersion = 1
	// maxNotice bounds a body. It holds a bit for each of a million ranks.
	maxNotice = 129 << 10
)

type noticeHead struct {
	Kind    noticeKind
	Context uint64
	Number  uint64
}

// On the wire, a version (1 byte) and the size of the body (4) come before the head.
type noticeFrame struct {
	Version uint8
	Size    uint32
	Head    noticeHead
}

type notice struct {
	noticeHead
	body []byte
}

func (n notice) write(w io.Writer) error {
	b, err := binary.Append(nil, binary.LittleEndian, noticeFrame{noticeVersion, uint32(len(n.body)), n.noticeHead})
	if err == nil {
		_, err = w.Write(append(b, n.body...))
	}
	return err
}

var errNotice = errors.New("a notice is too long, or of another protocol version")

func readNotice(r io.Reader) (notice, error) {
	var f noticeFrame
	if err := binary.Read(r, binary.LittleEndian, &f); err != nil {
		return notice{}, err
	}
	if f.Version != noticeVersion || f.Size > maxNotice {
		return notice{}, errNotice
	}
	n := notice{f.Head, make([]byte, f.Size)}
	_, err := io.ReadFull(r, n.body)
	return n, err
}

func reply(kind noticeKind, number uint64, body []byte) notice {
	return notice{noticeHead{Kind: kind, Number: number}, body}
}

// answer acts on a peer's notice.
func (j *Job) answer(peer int, n notice) notice {
	g, closed := j.group(n.Context)
	switch {
	case n.Kind == recall && n.Number == 0:
		j.Office.Imports.DropOwner(peer)
	case n.Kind == recall:
		j.Office.Imports.Drop(peer, n.Number)
	case n.Kind == where:
		return j.answerWhere(g)
	case n.Kind == survey || n.Kind == decided:
		return j.answerShrink(n, closed)
	case closed:
		return reply(left, j.Endpoint.Written(peer), nil)
	case g == nil:
	case n.Kind == broke:
		_, _ = g.record(fault.Decode(n.body)) // the next call or poll finds it
	case n.Kind == stalled:
		g.reportStall(n.Number, string(n.body))
	case n.Kind == probe:
		if cause := g.cause.Load(); cause != nil {
			return reply(broke, 0, cause.Encode())
		}
		if len(n.body) == call.SignatureSize {
			g.probed(peer, n.Number, call.Signature(n.body))
		}
		return reply(present, g.activity.Load(), nil)
	}
	return reply(present, 0, nil)
}
