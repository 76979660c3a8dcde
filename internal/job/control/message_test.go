package control

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/job/control/agreement"
	"github.com/gompirun/gompi/internal/wire"
)

func TestOversizedAndUnknownMessagesAreRefusedUnread(t *testing.T) {
	for _, m := range []message{{kind: commBroken, body: make([]byte, maxBody+1)}, {kind: shrinkStep + 1}, {kind: noReply}} {
		r := bytes.NewReader(m.encode())
		if _, err := readMessage(r); !errors.Is(err, wire.ErrMalformed) || r.Len() != fixedSize+len(m.body) {
			t.Errorf("kind %d with %d bytes left %d unread, and gave the error %v", m.kind, len(m.body), r.Len(), err)
		}
	}
}

func TestTheLargestQuestionFitsInAMessage(t *testing.T) {
	const size = 65536
	q := question{encodeStep(1, agreement.Message{Decision: agreement.Decision{Members: agreement.SetOf(size - 1)}}), untilSilent, nil}
	for i := range size / 2 {
		q.ranks = append(q.ranks, i%2*(size-1))
	}
	m, err := readMessage(bytes.NewReader(message{kind: relayStart, body: q.encode()}.encode()))
	if got, ok := decodeQuestion(m.body, size); err != nil || !ok || !reflect.DeepEqual(got, q) {
		t.Errorf("the question has not survived, and the error is %v", err)
	}
}

func TestMalformedQuestionsAndRepliesAreRefused(t *testing.T) {
	good := message{kind: statusQuery}
	for name, b := range map[string][]byte{
		"nothing":                  nil,
		"no rank":                  question{request: good}.encode(),
		"a rank beyond the job":    question{good, 0, []int{4}}.encode(),
		"a negative rank":          question{good, 0, []int{-1}}.encode(),
		"more ranks than the job":  question{good, 0, make([]int, 5)}.encode(),
		"half a rank":              append(question{good, 0, []int{1}}.encode(), 0x80),
		"a request for one peer":   question{message{kind: leaving}, 0, []int{1}}.encode(),
		"a question in a question": question{message{kind: relayStart}, 0, []int{1}}.encode(),
	} {
		if _, ok := decodeQuestion(b, 4); ok {
			t.Errorf("a question with %s is accepted", name)
		}
	}
	for _, b := range [][]byte{{0}, {0, 1}, append([]byte{1, 2}, good.encode()...), append([]byte{1, 1}, good.encode()[:9]...)} {
		if _, ok := decodeReplies(b, 2); ok {
			t.Errorf("the replies %v are accepted", b)
		}
	}
}

func TestRepliesThatDoNotFitAreLeftOut(t *testing.T) {
	long := func(number uint64) message { return message{kind: ack, number: number, body: make([]byte, maxBody/2)} }
	got, ok := decodeReplies(encodeReplies([]message{long(1), {}, long(2), long(1), {kind: gone}}), 5)
	if want := []message{long(1), {}, {}, long(1), {kind: gone}}; !ok || !slices.EqualFunc(got, want, message.equal) {
		t.Errorf("the replies are well formed: %t, and not as wanted", ok)
	}
}

// FuzzMessages has a rank that is alone reply to whatever can be read.
func FuzzMessages(f *testing.F) {
	for k := range shrinkStep + 2 {
		f.Add(message{kind: k, number: 1, body: make([]byte, call.SignatureSize)}.encode())
	}
	f.Add(message{kind: commBroken, body: fault.Lost(7, 7, "is gone").Encode()}.encode())
	f.Add(message{kind: relayStart, body: question{message{kind: statusQuery}, 0, []int{0}}.encode()}.encode())
	f.Fuzz(func(t *testing.T, input []byte) {
		rank := newRanks(t, 1)[0]
		for r := bytes.NewReader(input); ; {
			start := len(input) - r.Len()
			m, err := readMessage(r)
			if err != nil {
				break
			}
			if !bytes.Equal(m.encode(), input[start:len(input)-r.Len()]) {
				t.Errorf("%+v is not what was read", m)
			}
			if _, err := readMessage(bytes.NewReader(rank.handle(0, m).encode())); err != nil {
				t.Errorf("the reply to %+v: %v", m, err)
			}
		}
	})
}
