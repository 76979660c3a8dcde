package tcp

import (
	"errors"
	"net"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// descriptorsPerRank is what the job may need for each of its ranks: a link, connections of the control
	// plane, and those that are being made.
	descriptorsPerRank = 6
	maxDescriptors     = 1 << 20
	maxParallelDials   = 8
)

var errNoDescriptors = errors.New("no descriptor can be spared")

// openStripes counts the stripes of both directions in the whole process, since that is what has the limit.
var openStripes atomic.Int32

// spareDescriptors is the descriptor limit, less what the job may need. Stripes take at most a quarter of that,
// and only descriptors with numbers in its lower half. The system gives out the lowest number that is free, so
// a program that has many files open gets no stripes.
type spareDescriptors int

func (t *socketTransport) spareDescriptors() spareDescriptors {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) != nil {
		return 0
	}
	return spareDescriptors(max(int(min(files.Cur, maxDescriptors))-descriptorsPerRank*t.Size, 0))
}

func (d spareDescriptors) stripes() int       { return int(d) / 4 }
func (d spareDescriptors) allows(fd int) bool { return fd < int(d)/2 }

// parallelDials returns how many stripes each link of a job may be making at once.
func (d spareDescriptors) parallelDials(ranks int) int {
	return min(max(int(d)/(16*ranks), 1), maxParallelDials)
}

// allowsAnother reports whether a stripe could be opened now. It finds the lowest free number by duplicating fd.
func (d spareDescriptors) allowsAnother(fd int) bool {
	lowest, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	_ = unix.Close(lowest) // it is only a duplicate
	return d.allows(lowest) && int(openStripes.Load()) < d.stripes()
}

// newStripe takes the socket out of c, if a descriptor can be spared for it.
func (t *socketTransport) newStripe(c net.Conn) (*socket, error) {
	s, err := newSocket(c, t.options, t.Poller)
	if err != nil {
		return nil, err
	}
	if spare := t.spareDescriptors(); int(openStripes.Add(1)) > spare.stripes() || !spare.allows(s.fd) {
		closeStripe(s)
		return nil, errNoDescriptors
	}
	return s, nil
}

// closeStripe closes a socket from newStripe. Closing with a report unread resets the connection, so it first
// sends the end of the stream, which the peer then reads in place of the error.
func closeStripe(s *socket) {
	_ = unix.Shutdown(s.fd, unix.SHUT_WR) // it fails if the connection has been reset
	_ = s.Close()                         // the descriptor is released whatever the outcome
	openStripes.Add(-1)
}
