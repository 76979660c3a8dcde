package shmem

import (
	"net"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
)

// hookedListener passes on the connections that keep accepts, and closes the others.
type hookedListener struct {
	net.Listener
	keep func() bool
}

func (l hookedListener) Accept() (net.Conn, error) {
	for {
		c, err := l.Listener.Accept()
		if err != nil || l.keep() {
			return c, err
		}
		c.Close()
	}
}

func fetchThrough(t *testing.T, keep func() bool) (*os.File, error) {
	file, addr, secret := must(Create(2))(t), NewAddress(), netauth.NewSecret()
	defer file.Close()
	l := must(Listen(addr))(t)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer l.Close()
	serving.Go(func() { Serve(hookedListener{l, keep}, secret, 0, file) })
	return Fetch(t.Context(), addr, secret, netauth.Hello{From: 1})
}

func TestFetchTriesAgainAfterADroppedHandshake(t *testing.T) {
	accepted := 0
	file, err := fetchThrough(t, func() bool {
		accepted++
		return accepted > 3
	})
	check(t, err)
	check(t, file.Close())
}

func TestFetchNamesTheLimitThatKeepsTheDescriptorOut(t *testing.T) {
	_, err := fetchThrough(t, func() bool {
		limitstest.Lower(t, unix.RLIMIT_NOFILE, 0)
		return true
	})
	expectToSay(t, err, "(ulimit -n)")
}
