package tcp

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// minTurn is the least that a stripe of average weight takes before the next one follows.
	minTurn = 16 << 10
	// No record that is shorter than minRecord is cut from a write.
	minRecord = 1 << 10
	// maxJoined is how much of a caller's head is copied behind a header, to be sent by the same call.
	maxJoined = 2 << 10
	// maxQueued bounds the unsent bytes of a stripe, which the stream must wait for if that stripe turns slow.
	maxQueued = 256 << 10
)

// outbound writes one direction of a link: to the primary as it is, or to stripes in records.
type outbound struct {
	primary *socket
	rotation
	ledger   ledger
	unlisted int64 // the bytes of the primary from here on are not in the ledger

	current  *outStripe // where the next byte goes, or nil for the primary
	next     *outStripe // where the present record leads
	pending  []byte     // what is unwritten of a header, or of the start
	left     int        // the bytes of the stream that the present record still takes
	used     int        // of the turn of current
	turn     int        // the least turn on this link, if that is over minTurn
	joined   []byte
	reports  [64]byte
	followed bool // the peer has followed the stream from the primary to the stripes
}

// start moves the stream to the stripes. The first of them is the lead.
func (o *outbound) start() error {
	o.ledger.add(o.primary, o.primary.written-o.unlisted)
	o.unlisted = o.primary.written
	o.current, o.next, o.used, o.followed = o.live[0], o.live[0], 0, false
	o.pending = binary.BigEndian.AppendUint64(o.pending, uint64(o.primary.written))
	return o.flush()
}

// finish moves the stream back to the primary, unless it is too early for that.
func (o *outbound) finish() error {
	if !o.followed || o.left > 0 || len(o.pending) > 0 {
		return nil
	}
	o.retireAll()
	o.next = nil
	o.pending = header{next: noSlot, retire: noSlot}.appendTo(o.pending)
	return o.flush()
}

// flush writes what start or finish has left pending.
func (o *outbound) flush() error {
	if len(o.pending) == 0 || o.left > 0 {
		return nil
	}
	_, _, err := o.send(nil, nil)
	return err
}

func (o *outbound) write(head, body []byte) (taken int, err error) {
	if err := o.flush(); err != nil || len(o.pending) > 0 && o.left == 0 {
		return 0, err
	}
	if o.current == nil {
		return o.primary.Write(head, body)
	}
	turn := max((len(head)+len(body))/len(o.live), o.turn, minTurn)
	for full := false; len(head)+len(body) > 0 && !full && err == nil; {
		if o.left == 0 {
			o.beginRecord(len(head)+len(body), turn, backoff.Now())
		}
		var n int
		n, full, err = o.send(head, body)
		fromHead := min(n, len(head))
		head, body, taken = head[fromHead:], body[n-fromHead:], taken+n
	}
	return taken, err
}

// beginRecord begins a record with as many of size bytes as the turn of the current stripe has room for.
func (o *outbound) beginRecord(size, turn int, now time.Duration) {
	room := int(float64(turn)*o.current.weight) - o.used
	if !slices.Contains(o.live, o.current) {
		room = 0
	}
	o.left = min(max(room, minRecord), maxLength-minRecord)
	if size < o.left+minRecord {
		o.left = size
	}
	o.next, o.used = o.current, o.used+o.left
	if o.left >= room {
		o.next, o.used = o.after(o.current), 0
	}
	h := header{length: o.left, sent: inMicroseconds(now), next: o.next.slot, retire: o.announce(o.current)}
	o.pending = h.appendTo(o.pending)
}

// send makes one write to the current stripe, of what is pending and of the present record. It returns how much
// of head and body it has taken, and whether the socket is full.
func (o *outbound) send(head, body []byte) (taken int, full bool, err error) {
	if part := min(len(head), o.left, maxJoined); part < len(head) {
		head, body = head[:part], nil
	}
	body = body[:min(len(body), o.left-len(head))]
	o.joined = append(append(o.joined[:0], o.pending...), head...)
	n, err := o.current.Write(o.joined, body)
	taken = max(n-len(o.pending), 0)
	o.pending = o.pending[:copy(o.pending, o.pending[n-taken:])]
	o.left -= taken
	o.ledger.add(o.current.socket, int64(taken))
	if o.left == 0 && len(o.pending) == 0 {
		o.current = o.next
	}
	return taken, n < len(o.joined)+len(body), err
}

func (o *outbound) undelivered() int {
	bytes, left := o.ledger.undelivered()
	if left {
		return int(bytes + o.primary.written - o.unlisted)
	}
	return o.primary.Undelivered()
}

// awaitsAcknowledgement reports whether a socket that has not ended holds bytes which the peer has not acknowledged.
func (o *outbound) awaitsAcknowledgement() bool {
	awaits := func(s *socket) bool { return s.Undelivered() > 0 && !hasEnded(s.fd) }
	return awaits(o.primary) || slices.ContainsFunc(o.open, func(s *outStripe) bool { return awaits(s.socket) })
}

// watch has the poller wait for the failure of any stripe, and if write is set for room on the current one.
func (o *outbound) watch(write bool) {
	for _, s := range o.open {
		s.watchOutput(write && s == o.current)
	}
}
