package control

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// Flush waits until what this rank has sent is sure to arrive, and returns an error if it may not. A message
// has as long for that as a host may be silent. All communicators have been closed.
func (p *Plane) Flush() error {
	var s WaitState
	defer s.End()
	f := &flushWait{world: p.world(), pokedAt: map[int]time.Duration{}}
	return p.cfg.Endpoint.Flush(CloseWait, max(p.cfg.Heartbeat, CloseWait), func(rank int) {
		f.note(rank)
		if !s.Listed() && f.world != nil {
			p.listWait(&s, blocking, 0, f)
		}
		if p.pendingSince(rank) == 0 {
			p.startRequest(rank, message{kind: poke, context: group.WorldContext})
		}
	})
}

// flushWait is the wait of Flush. It is for the ranks that Flush keeps asking to read their links.
type flushWait struct {
	world *Watchdog

	mu      sync.Mutex
	pokedAt map[int]time.Duration // by rank
	latest  time.Duration
}

func (f *flushWait) note(rank int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.latest = backoff.Now()
	f.pokedAt[rank] = f.latest
}

func (f *flushWait) Over() bool { return false }

func (f *flushWait) Describe() Wait {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.pokedAt, func(_ int, at time.Duration) bool { return f.latest-at > pingEvery })
	return f.world.CloseWaiting(slices.Sorted(maps.Keys(f.pokedAt)))
}

// CloseWaiting describes a Close of the communicator that waits for some members to take its messages. That
// is no part of a deadlock, since Close gives up in the end.
func (w *Watchdog) CloseWaiting(missing []int) Wait {
	return Wait{Watchdog: w, Call: "close on " + w.group.Name, Missing: missing, Partial: true}
}
