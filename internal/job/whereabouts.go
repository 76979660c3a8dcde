package job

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

// waits are the calls that have waited for long.
type waits struct {
	mu  sync.Mutex
	all map[*Vigil]wait
}

type wait struct {
	call, missing string
	since         time.Duration
}

func (g *Group) describeCall() string {
	text := fmt.Sprintf("%v #%d on %s", g.Call.Kind, g.Seq, g.Name)
	if arguments := g.Call.Describe(); arguments != "" {
		text += " (" + arguments + ")"
	}
	return text
}

func (j *Job) noteWait(v *Vigil, waited time.Duration, call string, missing []int) {
	j.waits.mu.Lock()
	defer j.waits.mu.Unlock()
	v.job, j.waits.all[v] = j, wait{call, ranklist.Phrase(missing), backoff.Now() - waited}
}

func (j *Job) endWait(v *Vigil) {
	j.waits.mu.Lock()
	defer j.waits.mu.Unlock()
	delete(j.waits.all, v)
}

// Whereabouts says what this rank waits for, or else which collectives it has called last.
func (j *Job) Whereabouts() string {
	var places []string
	j.waits.mu.Lock()
	for _, w := range j.waits.all {
		waited := (backoff.Now() - w.since).Round(100 * time.Millisecond)
		places = append(places, fmt.Sprintf("in %s, waiting %v for %s", w.call, waited, w.missing))
	}
	j.waits.mu.Unlock()
	if slices.Sort(places); len(places) > 0 {
		return shortList(places, "; ")
	}

	j.groups.mu.Lock()
	open := slices.SortedFunc(maps.Values(j.groups.open), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	j.groups.mu.Unlock()
	for _, g := range open {
		switch a := activity(g.activity.Load()); {
		case a&running != 0:
			return fmt.Sprintf("in %v on %s", a, g.Name)
		case a.seq() > 0:
			places = append(places, fmt.Sprintf("%v on %s", a, g.Name))
		}
	}
	if len(places) == 0 {
		return "in its own code, before its first collective"
	}
	return "in its own code, after " + shortList(places, " and ")
}

func shortList(items []string, between string) string {
	if len(items) > maxListed {
		items = append(items[:maxListed:maxListed], fmt.Sprintf("%d more", len(items)-maxListed))
	}
	return strings.Join(items, between)
}
