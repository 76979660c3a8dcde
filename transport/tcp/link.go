package tcp

import (
	"cmp"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// longWrite is the least body that is a sign of a large transfer.
	longWrite = 32 << 10
	// upkeepEvery is how often a link with stripes attends to the sockets that it is not reading.
	upkeepEvery = 500 * time.Microsecond
	// ackPatience is how long the end of a link waits for acknowledgements. Linux delays one by at most 200 ms.
	ackPatience = 250 * time.Millisecond
)

// peerLink is the link to one peer. Without stripes, its calls go straight to the primary.
type peerLink struct {
	linkID
	transport *socketTransport
	in        inbound
	out       outbound
	joins     joins
	scaling

	err        error // of a socket that is not being read; Read returns it after all that has arrived
	nextUpkeep time.Duration
	endBy      time.Duration // when Read reports the end at the latest, or 0 until there is one
	pollFDs    []unix.PollFd
}

func (t *socketTransport) newLink(id linkID, primary *socket) *peerLink {
	l := &peerLink{linkID: id, transport: t}
	l.in.primary, l.in.joins, l.out.primary, l.tuner.fixed = primary, &l.joins, primary, t.options.Sockets
	t.mu.Lock()
	defer t.mu.Unlock()
	t.links[id] = &l.joins
	return l
}

// sendsPlainly reports whether the outgoing direction has no stripes, and none are on their way.
func (l *peerLink) sendsPlainly() bool { return len(l.out.open) == 0 && !l.dialling && l.err == nil }

func (l *peerLink) Write(head, body []byte) (int, error) {
	long := len(body) >= longWrite && l.tuner.fixed != 1
	if !long && l.sendsPlainly() {
		return l.out.primary.Write(head, body)
	}
	began := backoff.Now()
	if !l.sendsPlainly() {
		l.upkeep(began)
	}
	if l.err != nil {
		return 0, l.err
	}
	n, err := l.out.write(head, body)
	if long && n > 0 && err == nil {
		l.noteLongWrite(began, backoff.Now())
	}
	l.err = err
	return n, err
}

// Read holds back the end of the link while another of its sockets may still acknowledge bytes. A peer that has read all and
// closes the link ends the sockets one by one, and Undelivered would otherwise take those bytes for lost. A failure is reported
// at once, so that no further messages go into the link.
func (l *peerLink) Read(first, second []byte) (int, error) {
	n, err := l.in.read(first, second)
	if n == 0 && err == nil && (l.in.current != nil || !l.sendsPlainly()) {
		n, err = l.readAfterUpkeep(first, second)
	}
	if err == nil || !errors.Is(err, io.EOF) {
		return n, err
	}
	now := backoff.Now()
	l.endBy = cmp.Or(l.endBy, now+ackPatience)
	if now < l.endBy && l.out.awaitsAcknowledgement() {
		return n, nil
	}
	return n, err
}

// readAfterUpkeep follows a read that has found nothing, on a link that has stripes or has failed.
func (l *peerLink) readAfterUpkeep(first, second []byte) (n int, err error) {
	l.upkeep(backoff.Now())
	if l.err == nil {
		return 0, nil
	}
	// If the failure is that the peer has closed, its last bytes may have arrived since the read above.
	if n, err = l.in.read(first, second); n > 0 || err != nil {
		return n, err
	}
	return 0, l.err
}

// upkeep does the work that moves no bytes of the stream, if it is due.
func (l *peerLink) upkeep(now time.Duration) {
	if now < l.nextUpkeep || l.err != nil {
		return
	}
	l.nextUpkeep = now + upkeepEvery
	before := len(l.out.live)
	if l.pollFDs, l.err = l.out.listen(l.pollFDs); l.err != nil {
		return
	}
	if len(l.out.live) < before {
		l.tuner.noteRetired()
	}
	l.err = l.rescale(now)
}

func (l *peerLink) Records() link.Records { return nil }

func (l *peerLink) Watch(write bool) {
	l.in.watch(write && l.out.current == nil)
	l.out.watch(write)
	l.nextUpkeep = 0 // a failure that ends the sleep must be found at once
	if l.err != nil {
		l.transport.Poller.Ready()
	}
}

func (l *peerLink) Undelivered() int { return l.out.undelivered() }

func (l *peerLink) Close() error {
	t := l.transport
	t.mu.Lock()
	delete(t.links, l.linkID)
	t.mu.Unlock()
	l.stopScaling()
	l.joins.close()
	l.in.closeStripes()
	l.out.closeAll()
	return l.out.primary.Close()
}
