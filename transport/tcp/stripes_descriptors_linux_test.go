package tcp

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

// failingNetwork fails all dials after some.
type failingNetwork struct {
	link.Network
	left *atomic.Int32
}

func (n failingNetwork) Dial(ctx context.Context, peer int) (net.Conn, error) {
	if n.left.Add(-1) < 0 {
		return nil, unix.ECONNREFUSED
	}
	return n.Network.Dial(ctx, peer)
}

func TestStripesThatCannotBeOpenedOnlyCostSpeed(t *testing.T) {
	for name, c := range map[string]struct {
		dials, peerSockets, want int
	}{
		"no dial works":         {dials: 0},
		"only the lead opens":   {dials: 1},
		"three open":            {dials: 3, want: 3},
		"the peer has only one": {dials: testStripes, peerSockets: 1},
	} {
		t.Run(name, func(t *testing.T) {
			ranks, left := linktest.TwoRanks(t, false), new(atomic.Int32)
			left.Store(int32(1 + c.dials))
			ranks[0].Network = failingNetwork{ranks[0].Network, left}
			a, b := ranks[0].Open(t, fourSockets), ranks[1].Open(t, provider{Sockets: c.peerSockets})
			a.Connect(t, 0)
			b.Accept(t)
			dialNow(inner(a))
			if got := len(inner(a).out.open); got != c.want {
				t.Errorf("there are %d stripes, want %d", got, c.want)
			}
			until(t, "no other socket is open", func() bool {
				_, err := b.Read(make([]byte, 1), nil)
				check(t, err)
				return int(openStripes.Load()) == 2*c.want
			})
			move(t, a, b, randomBytes(1<<20))
		})
	}
}

func limitDescriptors(t *testing.T, most uint64) {
	var files unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &files))
	check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: most, Max: files.Max}))
	t.Cleanup(func() { check(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &files)) })
}

func TestStripesLeaveTheJobItsDescriptors(t *testing.T) {
	const limit = 200
	for name, c := range map[string]struct{ ranks, files, otherLinks, want int }{
		"a small job":                {ranks: 2, want: (limit - 2*descriptorsPerRank) / 8},
		"other links want their own": {ranks: 2, otherLinks: 3, want: (limit - 2*descriptorsPerRank) / 8 / 4},
		"a job of many ranks":        {ranks: limit / descriptorsPerRank},
		"a program with many files":  {ranks: 2, files: limit / 2},
	} {
		t.Run(name, func(t *testing.T) {
			limitDescriptors(t, limit)
			ranks := linktest.TwoRanks(t, false)
			ranks[0].Size, ranks[1].Size = c.ranks, c.ranks
			a, b := linktest.Connected(t, ranks, provider{Sockets: maxStripes})
			l := inner(a)
			l.transport.striping.Add(int32(c.otherLinks))
			for range c.files {
				fd, err := unix.Dup(l.out.primary.fd)
				check(t, err)
				defer unix.Close(fd)
			}
			dialNow(l)
			if got := len(l.out.open); got != c.want {
				t.Errorf("there are %d stripes, want %d", got, c.want)
			}
			move(t, a, b, randomBytes(1<<20))
		})
	}
}

func TestARankThatIsShortOfDescriptorsRefusesStripes(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	ranks[1].Size = maxDescriptors
	a, b := linktest.Connected(t, ranks, fourSockets)
	dialNow(inner(a))
	move(t, a, b, randomBytes(1<<20))
	if l := inner(a); l.serial != 1 || !l.sendsPlainly() {
		t.Errorf("after %d dials there are %d stripes", l.serial, len(l.out.open))
	}
}
