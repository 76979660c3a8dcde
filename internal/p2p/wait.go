package p2p

import (
	"time"

	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// connectNap lets the goroutines run that make a link.
	connectNap = 50 * time.Microsecond
	// movesPerLook bounds the bytes that move between two looks at a context.
	movesPerLook = 32
)

// Wait paces a goroutine that waits for transfers. The zero value is ready; assign it
// again when one of them has ended.
type Wait struct {
	backoff.Waiter
	Uncounted bool // what it waits for adds to the office's Waits by itself

	moves int
	since time.Duration
	pulse match.Pulse
}

// Poll makes progress, and reports whether it is time to look for reasons to stop. After
// looking, the caller calls Rest.
func (w *Wait) Poll(o *Office) (look bool) {
	if !w.Uncounted {
		w.Counter = &o.Waits
	}
	switch w.pulse = o.Progress(); w.pulse {
	case match.Moved:
		w.Reset()
		w.moves++
		return w.moves%movesPerLook == 0
	case match.Connecting:
		return w.Pause() || w.Waited() > connectNap
	}
	return w.Pause()
}

// Lasted returns the time since the first look, whatever other traffic there has been.
func (w *Wait) Lasted() time.Duration {
	now := backoff.Now()
	if w.since == 0 {
		w.since = now
	}
	return now - w.since
}

// Rest sleeps if nothing has moved for a while. onDevice says that the caller also waits
// for a device, which cannot wake it.
func (w *Wait) Rest(o *Office, onDevice bool) {
	switch {
	case w.pulse == match.Moved:
	case w.pulse == match.Connecting:
		time.Sleep(max(connectNap, min(w.Waited()/32, backoff.MaxSleep/4)))
	case onDevice:
		w.Sleep()
	default:
		o.Endpoint.Sleep(min(w.Waited()/2, backoff.MaxSleep))
	}
}
