package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

// twoToFourBytes accepts only kind 7, with a body of two to four bytes.
func twoToFourBytes(kind uint8) (least, greatest int, ok bool) { return 2, 4, kind == 7 }

// Programs that were built with earlier releases depend on these bytes.
func TestEncode(t *testing.T) {
	if got, want := string(Message[uint8]{7, []byte("abc")}.Encode()), "\x07\x00\x00\x00\x03abc"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestReadStopsAtTheEndOfAMessage(t *testing.T) {
	r := strings.NewReader("\x07\x00\x00\x00\x02ab\x07\x00\x00\x00\x04cdef")
	for _, want := range []string{"ab", "cdef"} {
		if m, err := Read(r, twoToFourBytes); err != nil || m.Kind != 7 || string(m.Body) != want {
			t.Errorf("got %v, %v; want the body %q", m, err, want)
		}
	}
}

// The malformed inputs have no body, so a Read that went past the header would fail differently.
func TestBadInput(t *testing.T) {
	for input, want := range map[string]error{
		"":                      io.EOF,
		"\x07\x00":              io.ErrUnexpectedEOF,
		"\x07\x00\x00\x00\x02a": io.ErrUnexpectedEOF,
		"\x08\x00\x00\x00\x02":  ErrMalformed,
		"\x07\x00\x00\x00\x01":  ErrMalformed,
		"\x07\x00\x00\x00\x05":  ErrMalformed,
		"\x07\xff\xff\xff\xff":  ErrMalformed,
	} {
		if _, err := Read(strings.NewReader(input), twoToFourBytes); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", input, err, want)
		}
	}
}

// FuzzRead checks that an accepted message is within its limits, and encodes to the bytes read.
func FuzzRead(f *testing.F) {
	f.Add([]byte("\x07\x00\x00\x00\x02ab"))
	f.Add([]byte("\x07\x00\x00\x00\x04abcdef"))
	f.Add([]byte("\x07\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		r := bytes.NewReader(input)
		m, err := Read(r, twoToFourBytes)
		if err != nil {
			return
		}
		least, greatest, ok := twoToFourBytes(m.Kind)
		if !ok || len(m.Body) < least || len(m.Body) > greatest || !bytes.Equal(m.Encode(), input[:len(input)-r.Len()]) {
			t.Errorf("%q was read as %v", input, m)
		}
	})
}
