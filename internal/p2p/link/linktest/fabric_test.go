package linktest

import (
	"errors"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/link"
)

func TestConformance(t *testing.T) {
	Run(t, func() link.Provider { return NewFabric(64 << 10) }, false)
}

func TestDelayAndFill(t *testing.T) {
	f := NewFabric(100)
	a, b := Connected(t, TwoRanks(t, false), f)
	f.Delay(0, 1)
	a.WriteAll(t, []byte("late"))
	if n, err := b.Read(make([]byte, 4), nil); n != 0 || err != nil {
		t.Errorf("a delayed link gave %d, %v", n, err)
	}
	f.Fill(0, 1)
	if n, err := a.Write([]byte("more"), nil); n != 0 || err != nil {
		t.Errorf("a full link took %d, %v", n, err)
	}
	go f.Resume(0, 1)
	b.expect(t, []byte("late"))
	if n := a.Undelivered(); n != 0 {
		t.Errorf("after Resume, %d bytes are undelivered", n)
	}
}

func TestACutLosesWhatIsUndelivered(t *testing.T) {
	f := NewFabric(100)
	a, b := Connected(t, TwoRanks(t, false), f)
	a.WriteAll(t, []byte("arrived"))
	f.Delay(0, 1)
	a.WriteAll(t, []byte("lost"))
	f.Cut(1, 0)
	f.Resume(0, 1)
	got, readErr := b.ReadAll(t, 100)
	_, writeErr := b.Write([]byte{0}, nil)
	if !errors.Is(readErr, syscall.ECONNRESET) || !errors.Is(writeErr, syscall.EPIPE) {
		t.Errorf("a cut link gave the errors %v and %v", readErr, writeErr)
	}
	if string(got) != "arrived" || a.Undelivered() != len("lost") {
		t.Errorf("read %q, and %d bytes are undelivered", got, a.Undelivered())
	}
	b.Connect(t, 1)
	a.Accept(t)
	expectLink(t, a, b, f.Generation(0, 1))
}

func TestAKilledRankIsGone(t *testing.T) {
	f := NewFabric(100)
	a, b := Connected(t, TwoRanks(t, false), f)
	f.Kill(1)
	if _, err := a.ReadAll(t, 1); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the link to it gave the error %v", err)
	}
	if to, from := a.Dial(1), b.Dial(1); !netauth.PeerIsGone(to) || !errors.Is(from, syscall.ENETDOWN) {
		t.Errorf("a dial to it gave the error %v, and its own gave %v", to, from)
	}
}

func TestAGenerationThatFailedIsSkipped(t *testing.T) {
	f := NewFabric(100)
	a, b := Connected(t, TwoRanks(t, false), f)
	f.FailDials(0, 1, syscall.EHOSTUNREACH)
	if err := a.Dial(1); !errors.Is(err, syscall.EHOSTUNREACH) {
		t.Fatalf("the dial gave the error %v", err)
	}
	f.FailDials(0, 1, nil)
	b.Connect(t, 1)
	a.Accept(t)
	expectLink(t, a, b, 2)
}

func TestARankGetsTheFirstLinkBeforeTheNext(t *testing.T) {
	f, ranks := NewFabric(100), TwoRanks(t, false)
	a, b := ranks[0].Open(t, f), ranks[1].Open(t, f)
	a.Connect(t, 0)
	a.WriteAll(t, []byte("first"))
	a.Connect(t, 1)
	if err := b.Await(); err != nil || b.Generation != 0 {
		t.Fatalf("the first event is of generation %d, with the error %v", b.Generation, err)
	}
	b.expect(t, []byte("first"))
	b.Accept(t)
	expectLink(t, a, b, 1)
}
