package tcp

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// inStripe is a stripe on which the peer sends.
type inStripe struct {
	*socket
	slot  uint8
	ahead []byte // what has been read and not yet used, in buf
	buf   [2 << 10]byte
}

// fill reads until there are size bytes in ahead, and reports whether there are. It reads on beyond them, so that
// one system call gets a short message with its header.
func (s *inStripe) fill(size int) (bool, error) {
	if len(s.ahead) >= size {
		return true, nil
	}
	kept := copy(s.buf[:], s.ahead)
	n, err := s.Read(s.buf[kept:], nil)
	s.ahead = s.buf[:kept+n]
	return len(s.ahead) >= size, err
}

// inbound reads one direction of a link: from the primary as it is, or from stripes in records.
type inbound struct {
	primary     *socket
	primaryRead int64
	primaryErr  error
	joins       *joins
	err         error // of a stripe

	lead    *inStripe // a lead to which the stream has not moved yet
	current *inStripe // where the next byte comes from, or nil for the primary
	*stripeReading
}

// stripeReading is the part of inbound that exists only while the stream is on stripes.
type stripeReading struct {
	open         [slots]*inStripe
	inRecord     bool
	record       header // its length is what is left to read
	waitingSince time.Duration
	delays       delays
	report       [1]byte
}

func (in *inbound) read(first, second []byte) (n int, err error) {
	for {
		if in.current != nil {
			if n = in.readRecords(first, second); n > 0 {
				return n, nil
			}
			if in.current != nil {
				return 0, in.err
			}
		}
		if in.primaryErr == nil {
			n, in.primaryErr = in.primary.Read(first, second)
			in.primaryRead += int64(n)
		}
		// The lead is looked for after the read, since the end of the primary may be all that follows the move.
		switch {
		case n > 0:
			return n, nil
		case in.err != nil:
			return 0, in.err
		case in.lead == nil && !in.joins.leadOffered.Load():
			return 0, in.primaryErr
		}
		if changed, err := in.follow(); !changed {
			return 0, err
		}
	}
}

// follow moves to the stripes if the peer has, and all before that has been read. It reports whether anything has
// changed, and otherwise returns the error of the read.
func (in *inbound) follow() (changed bool, err error) {
	if in.lead == nil {
		in.lead = &inStripe{socket: in.joins.take(leadSlot)}
	}
	lead := in.lead
	var started bool
	started, in.err = lead.fill(startSize)
	switch {
	case errors.Is(in.err, io.EOF) && len(lead.ahead) == 0: // the peer has not used it
		closeStripe(lead.socket)
		in.lead, in.err = nil, nil
		return true, nil
	case in.err != nil:
		return true, nil //nolint:nilerr // read returns it after another look at the primary
	case !started && errors.Is(in.primaryErr, io.EOF):
		return false, nil // the start or the end of the lead is on its way
	case !started || binary.BigEndian.Uint64(lead.ahead) > uint64(in.primaryRead):
		return false, in.primaryErr
	case binary.BigEndian.Uint64(lead.ahead) < uint64(in.primaryRead):
		in.err = errBadRecord
		return true, nil
	}
	lead.ahead = lead.ahead[startSize:]
	in.lead, in.current, in.stripeReading = nil, lead, new(stripeReading)
	in.open[leadSlot] = lead
	in.sendReport(lead, 0)
	return true, nil
}

func (in *inbound) sendReport(s *inStripe, report byte) {
	in.report[0] = report
	_, _ = s.Write(in.report[:], nil) // a failure shows in a read, after the bytes that have arrived
}

// readRecords reads until the buffers are full, the next byte has not arrived, or the stream is back on the primary.
func (in *inbound) readRecords(first, second []byte) (total int) {
	for in.current != nil && in.err == nil {
		s := in.current
		if !in.inRecord && !in.beginRecord() {
			break
		}
		a := first[:min(len(first), in.record.length)]
		b := second[:min(len(second), in.record.length-len(a))]
		n := copy(a, s.ahead)
		n += copy(b, s.ahead[n:])
		s.ahead = s.ahead[n:]
		if n == 0 && len(a)+len(b) > 0 {
			if n, in.err = s.Read(a, b); n < len(a)+len(b) {
				in.record.length -= n
				in.noteWaiting()
				return total + n
			}
		}
		fromFirst := min(n, len(first))
		first, second, total = first[fromFirst:], second[n-fromFirst:], total+n
		in.record.length -= n
		if in.record.length == 0 {
			in.endRecord()
		}
		// A short message is seldom followed at once by another, so no read is spent on finding that out.
		if len(first)+len(second) == 0 || total > 0 && in.current == s && !in.inRecord && len(s.ahead) == 0 {
			break
		}
	}
	return total
}

func (in *inbound) noteWaiting() {
	if in.waitingSince == 0 {
		in.waitingSince = backoff.Now()
	}
}

// beginRecord reads a header, and reports whether it could.
func (in *inbound) beginRecord() bool {
	s := in.current
	var arrived bool
	if arrived, in.err = s.fill(headerSize); !arrived {
		in.noteWaiting()
		return false
	}
	if in.record, in.err = decodeHeader(s.ahead, s.slot); in.err != nil {
		return false
	}
	s.ahead, in.inRecord = s.ahead[headerSize:], true
	if in.record.retire != noSlot {
		in.closeSlot(in.record.retire)
	}
	return true
}

// endRecord moves to the socket of the next record.
func (in *inbound) endRecord() {
	next := in.record.next
	if next == noSlot {
		in.closeStripes()
		return
	}
	in.noteDelay(backoff.Now())
	in.inRecord = false
	if in.open[next] == nil {
		s := in.joins.take(next)
		if s == nil {
			in.err = errBadRecord
			return
		}
		in.open[next] = &inStripe{socket: s, slot: next}
	}
	in.current = in.open[next]
}

func (in *inbound) noteDelay(now time.Duration) {
	var waited time.Duration
	if in.waitingSince != 0 {
		waited, in.waitingSince = now-in.waitingSince, 0
	}
	if !in.delays.note(in.current.slot, in.record.sent, waited, now) {
		return
	}
	for slot, report := range in.delays.takeReports() {
		if s := in.open[slot]; s != nil && report > 0 {
			in.sendReport(s, report)
		}
	}
}

func (in *inbound) closeSlot(slot uint8) {
	if s := in.open[slot]; s != nil {
		closeStripe(s.socket)
	} else if unused := in.joins.take(slot); unused != nil {
		closeStripe(unused)
	}
	in.open[slot], in.delays.held[slot] = nil, 0
}

// closeStripes closes all stripes. The current one is the last, since the peer may dial others once it has seen
// all of them end.
func (in *inbound) closeStripes() {
	if in.lead != nil {
		closeStripe(in.lead.socket)
	}
	if in.current != nil {
		for slot := range uint8(slots) {
			if slot != in.current.slot {
				in.closeSlot(slot)
			}
		}
		in.closeSlot(in.current.slot)
	}
	in.lead, in.current, in.stripeReading = nil, nil, nil
}

// watch has the poller wait for the next byte, and if write is set for room on the primary.
func (in *inbound) watch(write bool) {
	s, ready := in.current, in.err != nil
	switch {
	case s != nil:
		ready = ready || len(s.ahead) >= headerSize || in.inRecord && len(s.ahead) > 0
		s.Watch(false)
	case in.lead == nil:
		ready = ready || in.primaryErr != nil || in.joins.leadOffered.Load()
	case len(in.lead.ahead) < startSize:
		ready = ready || in.primaryErr != nil && !errors.Is(in.primaryErr, io.EOF)
		in.lead.Watch(false)
	default:
		ready = ready || in.primaryErr != nil || binary.BigEndian.Uint64(in.lead.ahead) <= uint64(in.primaryRead)
	}
	if s == nil && in.primaryErr == nil {
		in.primary.Watch(write)
	} else {
		in.primary.watchOutput(write)
	}
	if ready {
		in.primary.poller.Ready()
	}
}
