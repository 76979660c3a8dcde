package linktest

import (
	"errors"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/p2p/link"
)

func TestConformance(t *testing.T) {
	Run(t, func() link.Provider { return NewFabric(64 << 10) }, false)
}

func TestDelayFillAndCut(t *testing.T) {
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

	a.WriteAll(t, []byte("lost"))
	f.Cut(1, 0)
	_, readErr := b.ReadAll(t, 1)
	_, writeErr := b.Write([]byte{0}, nil)
	if !errors.Is(readErr, syscall.ECONNRESET) || !errors.Is(writeErr, syscall.EPIPE) {
		t.Errorf("a cut link gave the errors %v and %v", readErr, writeErr)
	}
}
