package netcost

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The rank that measures sends requests on the first link. The first byte of each is one of these.
const (
	echo   byte = iota // the peer sends the request back
	ignore             // the peer only reads it
	stream             // the peer writes to all links until they are closed
)

// request is about as long as the frame of a short message.
type request [80]byte

const (
	// Round trips go on for tripTime, but there are from minTrips to maxTrips. On a network on which they
	// have taken maxTripTime, there may be fewer.
	minTrips, maxTrips    = 9, 100
	tripTime, maxTripTime = time.Millisecond, 200 * time.Millisecond

	// burst is few enough messages for TCP's first window.
	burst = 8

	// piece is how much of the stream is written or read at a time.
	piece = 256 << 10

	picosecondsPerNanosecond = 1000
)

// Measure connects to the peer, and times round trips of short messages and then a stream on all links
// together. After an error, the figures that it has not measured are zero. It may be called once.
func (p *Pair) Measure(ctx context.Context) (n topology.Network, err error) {
	if err := p.dial(ctx); err != nil {
		return n, fmt.Errorf("connecting: %w", err)
	}
	roundTrip, message, err := p.timeShortMessages(ctx)
	if err != nil {
		return n, fmt.Errorf("timing short messages: %w", err)
	}
	// Within a machine a message can arrive before the call that writes it has returned.
	oneWay := max(int64(roundTrip)*picosecondsPerNanosecond/2, 2)
	n.Message = min(max(int64(message)*picosecondsPerNanosecond, 1), oneWay-1)
	n.Latency = oneWay - n.Message
	if n.Byte, err = p.timeStream(ctx, roundTrip); err != nil {
		return n, fmt.Errorf("timing a stream: %w", err)
	}
	return n, nil
}

// timeShortMessages returns the time of a round trip, and the time that this rank spends in writing one message
// and reading one.
func (p *Pair) timeShortMessages(ctx context.Context) (roundTrip, message time.Duration, err error) {
	var trips, writes, reads []time.Duration
	for first, enough := backoff.Now(), false; !enough; {
		r, began := request{echo}, backoff.Now()
		writing, err := p.transfer(ctx, r[:], true)
		if err != nil {
			return 0, 0, err
		}
		reading, err := p.transfer(ctx, r[:], false)
		if err != nil {
			return 0, 0, err
		}
		now := backoff.Now()
		trips, writes, reads = append(trips, now-began), append(writes, writing), append(reads, reading)
		spent := now - first
		enough = len(trips) == maxTrips || len(trips) >= minTrips && spent >= tripTime || spent >= maxTripTime
	}
	// A write that follows a long wait is several times as slow as one that follows another write.
	for range burst {
		r := request{ignore}
		writing, err := p.transfer(ctx, r[:], true)
		if err != nil {
			return 0, 0, err
		}
		writes = append(writes, writing)
	}
	return lowerQuartile(trips), lowerQuartile(writes) + lowerQuartile(reads), nil
}

// lowerQuartile is not moved by other work on the machine, unless that delays most of the samples.
func lowerQuartile(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/4]
}

// transfer writes or reads all of b on the first link. It returns the time of the calls that moved bytes.
func (p *Pair) transfer(ctx context.Context, b []byte, write bool) (busy time.Duration, err error) {
	move := p.links[0].Read
	if write {
		move = p.links[0].Write
	}
	for len(b) > 0 {
		began := backoff.Now()
		n, err := move(b, nil)
		if n > 0 {
			b, busy = b[n:], busy+backoff.Now()-began
		}
		if err == nil {
			err = p.pause(ctx, n, write)
		}
		if err != nil {
			return 0, err
		}
	}
	return busy, nil
}

// timeStream returns the picoseconds for each byte that the peer streams.
func (p *Pair) timeStream(ctx context.Context, roundTrip time.Duration) (int64, error) {
	r := request{stream}
	if _, err := p.transfer(ctx, r[:], true); err != nil {
		return 0, err
	}
	w, buffer := newWindows(roundTrip), make([]byte, piece)
	for {
		moved, err := p.pass(ctx, buffer, false)
		if err != nil {
			return 0, err
		}
		if moved > 0 && w.add(backoff.Now(), moved) {
			return w.perByte(), nil
		}
	}
}

// pass writes b to each link or reads into it from each, as far as that goes without waiting, and then pauses.
// It passes b as a frame's head and not as its body, for which a transport might open more sockets.
func (p *Pair) pass(ctx context.Context, b []byte, write bool) (moved int, err error) {
	for _, l := range p.links {
		move := l.Read
		if write {
			move = l.Write
		}
		n, err := move(b, nil)
		if err != nil {
			return 0, err
		}
		moved += n
	}
	return moved, p.pause(ctx, moved, write)
}

// Answer serves the peer's Measure, until the peer closes its Pair or ctx ends. Reporting a failure is left to
// the peer. It may be called once.
func (p *Pair) Answer(ctx context.Context) {
	var r request
	err := p.awaitLinks(ctx)
	for err == nil && r[0] != stream {
		if _, err = p.transfer(ctx, r[:], false); err == nil && r[0] == echo {
			_, err = p.transfer(ctx, r[:], true)
		}
	}
	for zeros := make([]byte, piece); err == nil; {
		_, err = p.pass(ctx, zeros, true)
	}
}
