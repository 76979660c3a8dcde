package control

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
)

// maxListed bounds the items of a list in a report.
const maxListed = 8

// Status says what this rank is waiting for, or else which collectives it has called last.
func (p *Plane) Status() string {
	if waits := p.describeWaits(); len(waits) > 0 {
		status := statusOf(waits)
		if unmatched := unmatchedOf(waits); unmatched != "" {
			status += ", with unmatched messages " + unmatched
		}
		return status
	}
	var items []string
	open := p.appendOpen(nil)
	slices.SortFunc(open, func(a, b *Watchdog) int {
		return cmp.Or(cmp.Compare(len(a.group.Name), len(b.group.Name)), cmp.Compare(a.group.Name, b.group.Name))
	})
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

// statusOf puts waits into words. Those of one verb that have one caller are folded into the first of them.
func statusOf(waits []describedWait) string {
	type site struct{ verb, caller string }
	var items []string
	places, others := map[site]int{}, map[int]int{}
	for _, w := range waits {
		verb, _, _ := strings.Cut(w.Call, " ")
		at := site{verb, w.caller}
		if place, seen := places[at]; seen && w.caller != "" {
			others[place]++
			continue
		}
		places[at] = len(items)
		items = append(items, fmt.Sprintf("in %s, waiting %v for %s", w.callAndCaller(), w.waited.Round(100*time.Millisecond), w.awaited()))
	}
	for place, n := range others {
		items[place] += fmt.Sprintf(", and in %d more calls there", n)
	}
	return shortList(items, "; ")
}

func (w *describedWait) callAndCaller() string {
	if w.caller == "" {
		return w.Call
	}
	return w.Call + " at " + w.caller
}

// awaited says whom or what the call waits for.
func (w *Wait) awaited() string {
	switch {
	case len(w.Missing) == 0:
		return "another call of this rank"
	case w.Any && len(w.Missing) > 1:
		return "any of " + ranklist.Phrase(w.Missing)
	}
	return ranklist.Phrase(w.Missing)
}

// unmatchedOf lists the messages that no receive has matched in the communicators of some waits. Those with
// the same source and tag are folded. The result is empty if there are none.
func unmatchedOf(waits []describedWait) string {
	type kind struct {
		comm *Watchdog
		rank int
		tag  int64
	}
	var kinds []kind
	counts, bytes, seen := map[kind]int{}, map[kind]int{}, map[*Watchdog]bool{}
	for _, w := range waits {
		if seen[w.Watchdog] {
			continue
		}
		seen[w.Watchdog] = true
		for m := range w.Watchdog.messages.Unmatched {
			k := kind{w.Watchdog, m.Peer, m.Tag}
			if counts[k] == 0 {
				kinds = append(kinds, k)
			}
			counts[k]++
			bytes[k] += m.Size
		}
	}
	items := make([]string, len(kinds))
	for i, k := range kinds[:min(len(kinds), maxListed)] {
		size := fmt.Sprint(bytes[k], " bytes")
		if counts[k] > 1 {
			size = fmt.Sprint(counts[k], " messages, ", size)
		}
		items[i] = fmt.Sprintf("from rank %d on %s (tag %d, %s)", k.comm.group.Member(k.rank), k.comm.group.Name, k.tag, size)
	}
	return shortList(items, "; ")
}

func shortList(items []string, separator string) string {
	if len(items) > maxListed {
		items = append(items[:maxListed:maxListed], fmt.Sprintf("%d more", len(items)-maxListed))
	}
	return strings.Join(items, separator)
}

// Standstill says whether a rank is getting anywhere.
type Standstill struct {
	Progress   int64         // changes whenever a message moves or a collective begins
	BlockedFor time.Duration // how long its calls have needed other ranks without any progress; 0 if they do not
	Deadline   time.Time     // the first at which one of them gives up, or zero
}

// Standstill describes this rank.
func (p *Plane) Standstill() Standstill {
	s := Standstill{Progress: p.progress(p.appendOpen(nil)), BlockedFor: p.blockage().For}
	for _, w := range p.describeWaits() {
		if !w.Deadline.IsZero() && (s.Deadline.IsZero() || w.Deadline.Before(s.Deadline)) {
			s.Deadline = w.Deadline
		}
	}
	return s
}
