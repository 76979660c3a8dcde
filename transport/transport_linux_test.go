package transport_test

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport/shm"
	"github.com/gompirun/gompi/transport/tcp"
)

func TestOneSleepCoversRingsAndSockets(t *testing.T) {
	ranks := linktest.TwoRanks(t, false)
	ringOut, ringIn := linktest.Connected(t, ranks, *opaque.Unwrap(shm.New(shm.Options{})))
	socketOut, socketIn := linktest.Connected(t, ranks, *opaque.Unwrap(tcp.New(tcp.Options{})))
	sleep := func(limit time.Duration, meanwhile func()) (woken bool) {
		ringIn.Watch(false)
		socketIn.Watch(false)
		meanwhile()
		defer ringIn.Transport.Unwatch()
		defer socketIn.Transport.Unwatch()
		return ranks[1].Poller.Sleep(backoff.For(limit))
	}
	sleep(time.Millisecond, func() {}) // takes the wake-up that announced the socket
	for name, ends := range map[string][2]*linktest.End{"ring": {ringOut, ringIn}, "socket": {socketOut, socketIn}} {
		if sleep(time.Millisecond, func() {}) {
			t.Fatalf("before the %s is written to, the rank does not sleep", name)
		}
		if !sleep(time.Minute, func() { ends[0].WriteAll(t, []byte{7}) }) {
			t.Fatalf("the %s does not wake the rank", name)
		}
		if got, err := ends[1].ReadAll(t, 1); err != nil || got[0] != 7 {
			t.Fatalf("the %s gave %v, %v", name, got, err)
		}
	}
}
