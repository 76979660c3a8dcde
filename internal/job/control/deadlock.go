package control

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// A rank that has been blocked for the stall time follows the ranks that it waits for, and those that they
// wait for. It does not go past a rank that has been blocked for less time, since that one will search later.
// So of the ranks in a circle, the last to arrive finds it, and so do any that arrived at about the same time.

// maxSearched bounds the ranks that one search asks.
const maxSearched = 256

// blockage is whom a rank is waiting for.
type blockage struct {
	For    time.Duration // how long it has been blocked
	Needs  []need        // one for each different wait; none if the rank is not blocked
	Status string
}

// need is the ranks of the job that one wait needs.
type need struct {
	Ranks []int
	Any   bool // one of them is enough
}

func (b blockage) encode() []byte {
	body, _ := json.Marshal(b) // it has only numbers and text
	return body
}

// blockage returns this rank's blockage. A rank is blocked if one of its calls is, and all its waits are for
// other ranks. A request that is only polled, or a started collective, blocks no goroutine. But one may go on
// when that ends, so it counts among the waits.
func (p *Plane) blockage() (b blockage) {
	l, now := &p.waits, backoff.Now()
	l.mu.Lock()
	b.For = now - l.blockedSince
	waits := l.describe(now, func(*longWait) bool { return true })
	l.mu.Unlock()
	seen, total, blocked := map[string]bool{}, 0, false
	for _, w := range waits {
		if len(w.Missing) == 0 && !w.Partial {
			continue // it waits for another call of this rank
		}
		n := w.need()
		if key := fmt.Sprint(n); !seen[key] {
			seen[key] = true
			b.Needs, total = append(b.Needs, n), total+len(n.Ranks)
		}
		if w.Partial || len(n.Ranks) == 0 || total > 4*maxSearched {
			return blockage{}
		}
		blocked = blocked || w.manner == blocking || w.manner == inCollective && !w.Watchdog.comm.InBackground()
	}
	if !blocked {
		return blockage{}
	}
	b.Status = statusOf(waits)
	return b
}

// need returns the ranks that could end a wait. Where one is enough, those that have closed are left out.
func (w *Wait) need() need {
	n := need{Any: w.Any}
	for _, member := range w.Missing {
		if rank := w.Watchdog.group.Members[member]; !w.Any || w.Watchdog.maySend(rank) {
			n.Ranks = append(n.Ranks, rank)
		}
	}
	if !n.Any {
		n.Ranks = n.Ranks[:min(len(n.Ranks), maxSearched)]
	}
	return n
}

// maySend reports whether a rank is not known to have closed the communicator or to be gone.
func (w *Watchdog) maySend(rank int) bool {
	return w.messages.PeerErr(rank) == nil && !w.presence.hasEnded(rank)
}

// waitGraph holds the blockages of ranks.
type waitGraph map[int]blockage

// explore returns the blocked ranks that this one is waiting for, directly or not, and this one itself.
func (p *Plane) explore() waitGraph {
	mine := p.blockage()
	graph, asked := waitGraph{p.rank: mine}, map[int]bool{p.rank: true}
	began := backoff.Now()
	for queue := []int{p.rank}; len(queue) > 0; queue = queue[1:] {
		for _, rank := range graph[queue[0]].ranks() {
			if asked[rank] || len(asked) == maxSearched || rank < 0 || rank >= p.cfg.Topology.Size {
				continue
			}
			asked[rank] = true
			age := mine.For + backoff.Now() - began
			if b := p.queryBlockage(rank); len(b.Needs) > 0 && b.For >= age {
				graph[rank], queue = b, append(queue, rank)
			}
		}
	}
	return graph
}

// queryBlockage returns the blockage of a rank, which is none if it does not reply.
func (p *Plane) queryBlockage(rank int) (b blockage) {
	if reply := p.askRouted(rank, message{kind: waitQuery}, replyWait); json.Unmarshal(reply.body, &b) != nil {
		return blockage{}
	}
	return b
}

func (b blockage) ranks() (all []int) {
	for _, n := range b.Needs {
		all = append(all, n.Ranks...)
	}
	return all
}

// dropUnstuck removes every rank of which some wait could end, until only those are left that are stuck.
func (g waitGraph) dropUnstuck() {
	stuck := func(rank int) bool { return len(g[rank].Needs) > 0 }
	free := func(rank int) bool { return !stuck(rank) }
	couldEnd := func(n need) bool {
		if n.Any {
			return slices.ContainsFunc(n.Ranks, free)
		}
		return !slices.ContainsFunc(n.Ranks, stuck)
	}
	for dropped := true; dropped; {
		dropped = false
		for rank, b := range g {
			if slices.ContainsFunc(b.Needs, couldEnd) {
				delete(g, rank)
				dropped = true
			}
		}
	}
}

// circle returns a shortest circle of ranks from one rank back to it, or nil.
func (g waitGraph) circle(from int) []int {
	paths := map[int][]int{from: {from}}
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		path := paths[queue[0]]
		for _, rank := range g[queue[0]].ranks() {
			if rank == from {
				return path
			}
			if paths[rank] == nil {
				paths[rank], queue = append(slices.Clone(path), rank), append(queue, rank)
			}
		}
	}
	return nil
}

// reportDeadlock has a circle of stuck ranks that this one is in logged by the lowest of them, if there is one.
func (p *Plane) reportDeadlock() {
	graph := p.explore()
	graph.dropUnstuck()
	circle := graph.circle(p.rank)
	if circle == nil {
		return
	}
	first := slices.Index(circle, slices.Min(circle))
	var ranks, statuses []string
	for _, rank := range slices.Concat(circle[first:], circle[:first]) {
		ranks = append(ranks, strconv.Itoa(rank))
		statuses = append(statuses, fmt.Sprintf("world rank %d is %s", rank, graph[rank].Status))
	}
	report := fmt.Appendf(nil, "%s -> %s\n%s", shortList(ranks, " -> "), ranks[0], shortList(statuses, "; "))
	p.askRouted(circle[first], message{kind: deadlockFound, body: report}, untilSilent)
}

// loggedDeadlock identifies a circle during one blockage of the rank that has logged it.
type loggedDeadlock struct {
	circle       string
	blockedSince time.Duration
}

// logDeadlock logs the body of a deadlockFound message, unless another rank has sent the same circle.
func (p *Plane) logDeadlock(report string) {
	circle, statuses, _ := strings.Cut(report, "\n")
	l := &p.waits
	l.mu.Lock()
	last := l.logged
	l.logged = loggedDeadlock{circle, l.blockedSince}
	repeated := l.logged == last
	l.mu.Unlock()
	if !repeated {
		p.cfg.Logger.Warn("deadlock: ranks wait for each other in a circle", "circle", circle, "waits", statuses)
	}
}
