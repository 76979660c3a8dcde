// Package meter counts what one rank does, and holds such counts as plain data. It knows
// nothing of how they are served.
//
// A Meter's methods may run concurrently. It keeps no caller's buffer.
package meter

import (
	"context"
	"errors"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Bounds is the number of a histogram's upper bounds. One more bucket takes the rest.
const Bounds = 13

// Bound returns the longest time that falls into a bucket.
func Bound(bucket int) time.Duration { return time.Microsecond << (2 * bucket) }

func bucketOf(d time.Duration) int {
	return min((bits.Len64(uint64(max(d-1, 0)/time.Microsecond))+1)/2, Bounds)
}

// Causes classify errors. An error counts for the first cause that it wraps, or else for the last.
var Causes = [...]struct {
	Name string
	err  error
}{
	{"peer_lost", fault.ErrPeerLost},
	{"mismatch", fault.ErrMismatch},
	{"truncated", fault.ErrTruncated},
	{"closed", fault.ErrClosed},
	{"canceled", context.Canceled},
	{"deadline_exceeded", context.DeadlineExceeded},
	{"other", nil},
}

// Meter is one rank's counts. The zero value is ready, and off.
type Meter struct {
	watch atomic.Pointer[backoff.Stopwatch] // nil while it is off

	mu     sync.Mutex
	calls  [coll.Kinds][]Calls // one for each algorithm that has run
	counts Counts

	// No link counts the bytes that boards carry.
	boardTransport string
	onBoards       Traffic
}

// Start turns the meter on.
func (m *Meter) Start() { m.watch.Store(new(backoff.NewStopwatch())) }

// Stop turns it off again, so that one job can be timed both ways.
func (m *Meter) Stop() { m.watch.Store(nil) }

// Stopwatch returns what to time collectives with, or nil if they are not to be counted.
func (m *Meter) Stopwatch() *backoff.Stopwatch { return m.watch.Load() }

// Call is a collective that has succeeded. Its strings are values of the settings.
type Call struct {
	Kind                coll.Kind
	Algorithm, Operator string
	Src, Dst            int // bytes
	Took                time.Duration
	BoardTransport      string // the transport that its bytes count for if it ran on a board, or empty
}

// Count adds a call. It allocates only for the first of a collective and algorithm.
func (m *Meter) Count(c *Call) {
	m.mu.Lock()
	calls := m.callsLike(c)
	calls.Buckets[bucketOf(c.Took)]++
	calls.Took += c.Took
	calls.Bytes += int64(max(c.Src, c.Dst))
	switch c.Operator {
	case settings.Host:
		m.counts.OnHost++
	case settings.Device:
		m.counts.OnDevice++
	}
	if c.BoardTransport != "" {
		m.boardTransport = c.BoardTransport
		m.onBoards.Sent += int64(c.Src)
		m.onBoards.Received += int64(c.Dst)
	}
	m.mu.Unlock()
}

func (m *Meter) callsLike(c *Call) *Calls {
	known := m.calls[c.Kind]
	for i := range known {
		if known[i].Algorithm == c.Algorithm {
			return &known[i]
		}
	}
	m.calls[c.Kind] = append(known, Calls{Collective: c.Kind.String(), Algorithm: c.Algorithm})
	return &m.calls[c.Kind][len(known)]
}

// Failed adds an error, also while the meter is off.
func (m *Meter) Failed(err error) {
	cause := 0
	for cause < len(Causes)-1 && !errors.Is(err, Causes[cause].err) {
		cause++
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Errors[cause]++
}

// Read returns what the meter has counted, as of one moment.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Reading{Counts: m.counts, Traffic: map[string]Traffic{}}
	if m.boardTransport != "" {
		r.Traffic[m.boardTransport] = m.onBoards
	}
	for _, calls := range m.calls {
		r.Calls = append(r.Calls, calls...)
	}
	return r
}
