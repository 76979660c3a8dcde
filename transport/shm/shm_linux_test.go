package shm

import (
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

func TestConformance(t *testing.T) {
	for name, options := range map[string]provider{"default": {}, "smallest ring": {RingSize: minRingSize}} {
		t.Run(name, func(t *testing.T) { linktest.Run(t, func() link.Provider { return options }, false) })
	}
}

func TestALinkHoldsAboutItsRingAndTwoBlocks(t *testing.T) {
	for given, want := range map[int]int{0: (256 + 128) << 10, 16 << 10: (16 + 8) << 10, 4 << 20: 4<<20 + 128<<10} {
		a, _ := linktest.Connected(t, linktest.TwoRanks(t, false), provider{RingSize: given})
		if taken := len(a.Fill(t)); taken > want || taken < want*2/3 {
			t.Errorf("with RingSize %d, the link took %d bytes", given, taken)
		}
	}
}

func TestRingsShrinkOnALargeHost(t *testing.T) {
	for ranks, want := range map[int]int{1: 256 << 10, 33: 256 << 10, 34: 128 << 10, 4096: 16 << 10} {
		if got := (provider{}).ringSize(ranks); got != want {
			t.Errorf("%d ranks have rings of %d, want %d", ranks, got, want)
		}
	}
}

func TestBadRingSizesAreRefused(t *testing.T) {
	for _, size := range []int{-1 << 16, 8 << 10, 100_000, 32 << 20} {
		if err := (provider{RingSize: size}).Check(); err == nil || !strings.Contains(err.Error(), "want a power of two") {
			t.Errorf("RingSize %d gave the error %v", size, err)
		}
	}
}

func TestARankWithoutSharedMemoryReachesItself(t *testing.T) {
	rank := linktest.TwoRanks(t, false)[0]
	rank.Memory = nil
	end := rank.Open(t, provider{})
	var err error
	if end.Link, err = end.Transport.Connect(0, 0); err != nil || !end.Transport.Reaches(0) || end.Transport.Reaches(1) {
		t.Fatalf("the error is %v, or the rank reaches the wrong ranks", err)
	}
	end.Watch(false)
	end.WriteAll(t, []byte("self"))
	if !rank.Poller.Sleep(backoff.For(time.Minute)) {
		t.Error("writing to itself does not wake the rank")
	}
	end.Transport.Unwatch()
	if got, err := end.ReadAll(t, 4); string(got) != "self" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWritingToARankThatIsAwakeSendsNoDatagram(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	a, b := linktest.Connected(t, ranks, provider{})
	a.WriteAll(t, []byte("unannounced"))
	ranks[1].Poller.Add(b.Transport.(*ringTransport).bells.socket, false)
	if ranks[1].Poller.Sleep(backoff.For(time.Millisecond)) {
		t.Error("the doorbell's socket has a datagram")
	}
}

func TestSleepingAndWakingAllocateNothing(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	a, b := linktest.Connected(t, ranks, provider{})
	message := make([]byte, 8)
	allocations := testing.AllocsPerRun(20, func() {
		b.Watch(false)
		written, _ := a.Write(message, nil)
		woken := ranks[1].Poller.Sleep(backoff.For(time.Minute))
		b.Transport.Unwatch()
		if read, _ := b.Read(message, nil); !woken || written+read != 2*len(message) {
			t.Errorf("wrote %d bytes and read %d, and the rank was woken: %t", written, read, woken)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations for each sleep", allocations)
	}
}
