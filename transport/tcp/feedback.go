package tcp

import (
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

var errStripeCut = errors.New("one of the sockets to the peer has been cut")

// listen takes in what has happened on the sockets that the link only writes to: reports, failures, and the
// ends of retired stripes. It polls them all with one system call, for which it uses and returns fds.
func (o *outbound) listen(fds []unix.PollFd) ([]unix.PollFd, error) {
	fds = append(fds[:0], unix.PollFd{Fd: int32(o.primary.fd)})
	for _, s := range o.open {
		fd := unix.PollFd{Fd: int32(s.fd), Events: unix.POLLIN}
		if s.ended {
			fd.Events = 0
		}
		fds = append(fds, fd)
	}
	if _, err := unix.Poll(fds, 0); err != nil && !errors.Is(err, unix.EINTR) {
		return fds, os.NewSyscallError("poll", err)
	}
	if fds[0].Revents != 0 {
		return fds, errStripeCut
	}
	for i, s := range o.open {
		events := fds[1+i].Revents
		if events == 0 {
			continue
		}
		err := o.readReports(s)
		// The peer's kernel forgets a closed socket after a minute, and then answers a keepalive probe with a reset.
		if events&^unix.POLLIN != 0 && !o.isDone(s) {
			err = errStripeCut
		}
		if err != nil {
			return fds, err
		}
	}
	o.open = slices.DeleteFunc(o.open, o.closeIfDone)
	return fds, nil
}

func (o *outbound) readReports(s *outStripe) error {
	for {
		n, err := s.Read(o.reports[:], nil)
		for _, report := range o.reports[:n] {
			o.followed = true
			o.slowDown(s, report)
		}
		switch {
		// A peer that has followed the stream notices by itself if a stripe ends too early. It may also have
		// closed the link, and its last bytes may still be on their way on other sockets. The end of a
		// retired stripe may overtake the first report, which is on the lead.
		case errors.Is(err, io.EOF) && (o.followed || o.isRetired(s)):
			s.ended = true
			return nil
		case n < len(o.reports):
			return err
		}
	}
}

// isRetired reports whether a stripe has had its last record, and a header says so to the peer.
func (o *outbound) isRetired(s *outStripe) bool {
	return s != o.current && !slices.Contains(o.live, s) && !slices.Contains(o.leaving, s)
}

// isDone reports whether both ranks have finished with a stripe.
func (o *outbound) isDone(s *outStripe) bool {
	return s.ended && o.isRetired(s) && s.undeliveredBefore(s.written) == 0
}

// closeIfDone closes a stripe if it is done, and reports whether it has.
func (o *outbound) closeIfDone(s *outStripe) bool {
	if !o.isDone(s) {
		return false
	}
	closeStripe(s.socket)
	return true
}
