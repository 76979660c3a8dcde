package control

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/wire"
)

func encoded(m message) []byte {
	var b bytes.Buffer
	_ = m.write(&b) // a buffer takes it all
	return b.Bytes()
}

func TestOversizedAndUnknownMessagesAreRefusedUnread(t *testing.T) {
	for _, m := range []message{{kind: commBroken, body: make([]byte, maxBody+1)}, {kind: shrinkStep + 1}, {kind: noReply}} {
		r := bytes.NewReader(encoded(m))
		if _, err := readMessage(r); !errors.Is(err, wire.ErrMalformed) || r.Len() != fixedSize+len(m.body) {
			t.Errorf("kind %d with %d bytes left %d unread, and gave the error %v", m.kind, len(m.body), r.Len(), err)
		}
	}
}

// FuzzMessages has a rank that is alone reply to whatever can be read.
func FuzzMessages(f *testing.F) {
	for k := range shrinkStep + 2 {
		f.Add(encoded(message{kind: k, number: 1, body: make([]byte, call.SignatureSize)}))
	}
	f.Add(encoded(message{kind: commBroken, body: fault.Lost(7, 7, "is gone").Encode()}))
	f.Fuzz(func(t *testing.T, input []byte) {
		rank := newRanks(t, 1)[0]
		for r := bytes.NewReader(input); ; {
			start := len(input) - r.Len()
			m, err := readMessage(r)
			if err != nil {
				break
			}
			if !bytes.Equal(encoded(m), input[start:len(input)-r.Len()]) {
				t.Errorf("%+v is not what was read", m)
			}
			if _, err := readMessage(bytes.NewReader(encoded(rank.handle(0, m)))); err != nil {
				t.Errorf("the reply to %+v: %v", m, err)
			}
		}
	})
}
