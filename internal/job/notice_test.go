package job

import (
	"bytes"
	"context"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
)

func encoded(n notice) []byte {
	var b bytes.Buffer
	_ = n.write(&b) // a buffer takes it all
	return b.Bytes()
}

func TestOversizedAndForeignNoticesAreRefusedUnread(t *testing.T) {
	long, foreign := encoded(reply(broke, 0, make([]byte, maxNotice+1))), encoded(reply(present, 0, nil))
	foreign[0]++
	for _, b := range [][]byte{long, foreign} {
		r := bytes.NewReader(b)
		if _, err := readNotice(r); err == nil || len(b)-r.Len() != len(foreign) {
			t.Errorf("read %d bytes of %d, and got the error %v", len(b)-r.Len(), len(b), err)
		}
	}
}

// FuzzNotices has a rank that is alone answer whatever can be read.
func FuzzNotices(f *testing.F) {
	for kind := range decided + 2 {
		f.Add(encoded(reply(kind, 1, make([]byte, call.SignatureSize))))
	}
	f.Add(encoded(reply(broke, 0, fault.Lost(7, "is gone").Encode())))
	f.Fuzz(func(t *testing.T, input []byte) {
		j, err := Join(context.Background(), Config{Identity: bootstrap.Identity{Size: 1}})
		if err != nil {
			t.Fatal(err)
		}
		for r := bytes.NewReader(input); ; {
			start := len(input) - r.Len()
			n, err := readNotice(r)
			if err != nil {
				break
			}
			if !bytes.Equal(encoded(n), input[start:len(input)-r.Len()]) {
				t.Errorf("%+v is not what was read", n)
			}
			if _, err := readNotice(bytes.NewReader(encoded(j.answer(0, n)))); err != nil {
				t.Errorf("the answer to %+v: %v", n, err)
			}
			_ = j.World.Err() // whatever the fault says, asking for it is safe
		}
		if err := j.Close(); err != nil {
			t.Error(err)
		}
	})
}
