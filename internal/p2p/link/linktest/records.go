package linktest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// peeked returns a copy of the unread bytes of the oldest record.
func peeked(r link.Records) string {
	first, second := r.Peek()
	return string(first) + string(second)
}

func recordsAreInTheStream(t *testing.T, a, b *End) {
	out, in := a.Records(), b.Records()
	if out == nil && in == nil {
		t.Skip("the link has no records")
	}
	if peeked(in) != "" || out.WriteRecord(nil, pattern()) {
		t.Fatal("an empty link has a record, or a link takes a record of any length")
	}
	for _, body := range []string{"body", string(pattern()[:2000])} {
		if !out.WriteRecord([]byte("head, "), []byte(body)) || peeked(in) != "head, "+body {
			t.Fatalf("the record is %q", peeked(in))
		}
		b.expect(t, []byte("head"))
		in.Discard(len(", ") + 1)
		if rest := peeked(in); rest != body[1:] {
			t.Fatalf("the rest of the record is %q", rest)
		}
		in.Discard(len(body) - 1)
	}
	for _, body := range []string{"", "body", string(pattern()[:2000])} {
		if !out.FillRecord([]byte("head, "), len(body), func(room []byte) { copy(room, body) }) || peeked(in) != "head, "+body {
			t.Fatalf("the record that was filled in place is %q", peeked(in))
		}
		in.Discard(len("head, ") + len(body))
	}
	if out.FillRecord(nil, len(pattern()), func([]byte) { t.Error("a record that does not fit has been filled") }) {
		t.Fatal("a link fills a record of any length")
	}
	a.WriteAll(t, []byte("stream, "))
	out.WriteRecord([]byte("record"), nil)
	b.expect(t, []byte("stream, record"))
}

// transfer is one end's part in sending and receiving some bytes at the same time.
type transfer struct {
	*End
	unsent, unreceived []byte
}

// step makes one call of any kind with parts of random lengths, and returns how many bytes it has moved.
func (x *transfer) step(t *testing.T) int {
	length := func(rest []byte) int { return min(len(rest), 1+rand.IntN(1<<rand.IntN(19))) }
	records, into := x.Records(), x.unreceived[:length(x.unreceived)]
	out := x.unsent[:length(x.unsent)]
	cut := min(len(out), rand.IntN(2)*rand.IntN(100))
	first, _ := records.Peek()
	var read, written int
	var err error
	switch kind := rand.IntN(8); {
	case kind == 0:
		written, err = x.Write(out[:cut], out[cut:])
	case kind == 1:
		read, err = x.Read(into, nil)
	case len(first) > 0 && len(into) > 0:
		read, written = records.Exchange(into, kind == 2, out[:cut], out[cut:])
	case len(out) > 0:
		written = records.WritePaced(out[:cut], out[cut:])
	}
	if err != nil {
		t.Fatal(err)
	}
	x.unreceived, x.unsent = x.unreceived[read:], x.unsent[written:]
	return read + written
}

func exchangesAreInTheStream(t *testing.T, a, b *End) {
	if a.Records() == nil {
		t.Skip("the link has no records")
	}
	fromA, fromB := pattern()[:6<<20], pattern()[8<<20:][:4<<20]
	atA, atB := make([]byte, len(fromB)), make([]byte, len(fromA))
	ends := []*transfer{{a, fromA, atA}, {b, fromB, atB}}
	for idle := 0; len(ends[0].unreceived)+len(ends[1].unreceived) > 0; idle++ {
		if ends[rand.IntN(2)].step(t) > 0 {
			idle = 0
		}
		if idle == 1000 {
			t.Fatal("neither end can go on")
		}
	}
	if !bytes.Equal(atA, fromB) || !bytes.Equal(atB, fromA) {
		t.Error("the bytes are damaged")
	}
}
