package p2p

import (
	"time"

	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// connectSleep gives the processor to the goroutines that make a link.
	connectSleep = 50 * time.Microsecond
	// movesPerCheck bounds the bytes that move between two checks of a context.
	movesPerCheck = 32
)

// Wait is the backoff of a goroutine that waits for transfers. The zero value is ready. When one of
// the transfers has ended, the caller starts again with a new Wait.
type Wait struct {
	waiter backoff.Waiter
	// Uncounted keeps the wait out of the messenger's Waited, for a caller that waits for another
	// goroutine which counts its own waits.
	Uncounted bool

	moves  int
	since  time.Duration
	result match.Result
}

// Poll makes progress, and reports whether it is time to check for reasons to stop waiting. After
// that check, the caller calls Sleep.
func (w *Wait) Poll(m *Messenger) (check bool) {
	if !w.Uncounted {
		w.waiter.Counter = &m.Waited
	}
	w.result = m.Progress()
	switch w.result {
	case match.Moved:
		w.waiter.Reset()
		w.moves++
		return w.moves%movesPerCheck == 0
	case match.Connecting:
		return w.waiter.Pause() || w.waiter.Waited() > connectSleep
	}
	return w.waiter.Pause()
}

// Elapsed returns the time since its first call, whatever other traffic there has been.
func (w *Wait) Elapsed() time.Duration {
	now := backoff.Now()
	if w.since == 0 {
		w.since = now
	}
	return now - w.since
}

// Sleep sleeps, unless the last Poll moved something. A caller that also waits for something that
// cannot wake it, such as a device, sets briefly.
func (w *Wait) Sleep(m *Messenger, briefly bool) {
	switch {
	case w.result == match.Moved:
	case w.result == match.Connecting:
		time.Sleep(max(connectSleep, min(w.waiter.Waited()/32, backoff.MaxSleep/4)))
	case briefly:
		w.waiter.Sleep()
	default:
		m.Endpoint.Sleep(min(w.waiter.Waited()/2, backoff.MaxSleep))
	}
}

// End adds the rest of the wait to the messenger's Waited.
func (w *Wait) End() { w.waiter.Reset() }
