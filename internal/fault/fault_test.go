package fault

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestFaultsKeepTheirIdentityBetweenProcesses(t *testing.T) {
	for f, want := range map[*Fault]error{
		Lost(3, 3, "is gone"): ErrPeerLost, Mismatch(Root, 2, "0", 70_000, "1"): ErrMismatch,
		GaveUp(1, context.Canceled): context.Canceled, GaveUp(0, context.DeadlineExceeded): context.DeadlineExceeded,
		GaveUp(2, io.EOF): nil,
	} {
		if got := Decode(f.Encode()); got.Rank != f.Rank || got.difference != f.difference || got.Error() != f.Error() || !errors.Is(got.Unwrap(), want) {
			t.Errorf("%#v became %#v", f, got)
		}
	}
}

func TestLongTextIsCut(t *testing.T) {
	b := GaveUp(1, errors.New(strings.Repeat("x", 2*MaxSize))).Encode()
	if len(b) != MaxSize || !strings.HasPrefix(Decode(b).Error(), "rank 1 gave up: xxx") {
		t.Errorf("%d bytes decode to %q", len(b), Decode(b))
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte{})
	f.Add(Lost(1, 1, "is gone").Encode())
	f.Add(Mismatch(Count, 0, "1000", 2, "998").Encode())
	f.Fuzz(func(t *testing.T, b []byte) {
		got := Decode(b)
		if again := Decode(got.Encode()); got.Error() == "" || again.Error() != got.Error() || again.Rank != got.Rank {
			t.Errorf("%#v became %#v", got, again)
		}
	})
}
