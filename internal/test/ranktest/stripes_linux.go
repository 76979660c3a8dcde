package ranktest

import (
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"
)

// stripes returns the further sockets on which this process sends large transfers. Only they have a limit on their
// unsent bytes.
func stripes() []int {
	return slices.DeleteFunc(connections(), func(fd int) bool {
		limit, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT)
		return err != nil || limit <= 0
	})
}

// Stripes returns the number of further sockets on which this process sends large transfers.
func Stripes() int { return len(stripes()) }

// ResetOneStripe resets one of those sockets, if there is any.
func ResetOneStripe() {
	if fds := stripes(); len(fds) > 0 {
		reset(fds[rand.IntN(len(fds))])
	}
}
