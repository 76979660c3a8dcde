package control

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// maxListed bounds the items of a list in a report.
const maxListed = 8

// waits holds the calls that have waited for a long time.
type waits struct {
	mu  sync.Mutex
	all map[*WaitState]longWait
}

type longWait struct {
	call, missing string
	since         time.Duration
}

// listWait adds a wait to the rank's Status, or brings it up to date.
func (p *Plane) listWait(s *WaitState, waited time.Duration, call string, missing []int) {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	s.listedIn = p
	p.waits.all[s] = longWait{call, ranklist.Phrase(missing), backoff.Now() - waited}
}

func (p *Plane) unlistWait(s *WaitState) {
	p.waits.mu.Lock()
	defer p.waits.mu.Unlock()
	delete(p.waits.all, s)
}

// Status says what this rank is waiting for, or else which collectives it has called last.
func (p *Plane) Status() string {
	var items []string
	p.waits.mu.Lock()
	for _, w := range p.waits.all {
		waited := (backoff.Now() - w.since).Round(100 * time.Millisecond)
		items = append(items, fmt.Sprintf("in %s, waiting %v for %s", w.call, waited, w.missing))
	}
	p.waits.mu.Unlock()
	if len(items) > 0 {
		slices.Sort(items)
		return shortList(items, "; ")
	}

	p.registry.mu.Lock()
	open := slices.SortedFunc(maps.Values(p.registry.open), func(a, b *Watchdog) int {
		return cmp.Or(cmp.Compare(len(a.group.Name), len(b.group.Name)), cmp.Compare(a.group.Name, b.group.Name))
	})
	p.registry.mu.Unlock()
	for _, w := range open {
		switch a := w.comm.Activity(); {
		case a.Running:
			return fmt.Sprintf("in %v on %s", a, w.group.Name)
		case a.Seq > 0:
			items = append(items, fmt.Sprintf("%v on %s", a, w.group.Name))
		}
	}
	if len(items) == 0 {
		return "in its own code, before its first collective"
	}
	return "in its own code, after " + shortList(items, " and ")
}

// statusReply answers a statusQuery. w is nil if this rank does not have the communicator.
func (p *Plane) statusReply(w *Watchdog) message {
	reply := message{kind: ack, body: []byte("is " + p.Status())}
	if w != nil {
		reply.number = w.comm.Activity().encode()
	}
	return reply
}

func shortList(items []string, separator string) string {
	if len(items) > maxListed {
		items = append(items[:maxListed:maxListed], fmt.Sprintf("%d more", len(items)-maxListed))
	}
	return strings.Join(items, separator)
}
