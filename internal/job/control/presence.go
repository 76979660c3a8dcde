package control

import (
	"fmt"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// A rank whose requests are for any peer watches the other members by repeated surveys. Each relay keeps a link to
// the ranks that it asks, whose end tells a death from a close. In a large communicator the watchers share the work:
// each surveys the members that follow it up to the next watcher, and announces a death to all.

// watcherFor is how long after a survey a rank still replies that it is a watcher.
const watcherFor = 3 * sendersEvery

// presence is what the surveys of a communicator's members have found.
type presence struct {
	surveying    atomic.Bool
	watcherUntil atomic.Int64 // a reading of backoff.Now

	// These describe the last survey, and belong to the one that runs.
	spans      int  // that it has needed
	unreliable bool // other watchers must not leave its members to this rank

	mu sync.Mutex
	// ended has the ranks that will send no more, with p2p.ErrPeerClosed or p2p.ErrPeerGone.
	ended map[int]error
}

func (s *presence) noteEnded(rank int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended == nil {
		s.ended = map[int]error{}
	}
	if s.ended[rank] == nil {
		s.ended[rank] = err
	}
}

func (s *presence) hasEnded(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended[rank] != nil
}

func (s *presence) countEnded() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.ended)
}

// endedRanks returns a copy of ended that is not nil.
func (s *presence) endedRanks() map[int]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := make(map[int]error, len(s.ended))
	maps.Copy(ended, s.ended)
	return ended
}

func (s *presence) reply() message {
	if backoff.Now() < time.Duration(s.watcherUntil.Load()) {
		return message{kind: ack, number: isWatcher}
	}
	return message{kind: ack}
}

// startPresenceSurvey starts a survey of the members, unless one is running.
func (w *Watchdog) startPresenceSurvey() {
	if s := &w.presence; !s.surveying.Swap(true) {
		w.plane.tasks.Go(func() {
			defer s.surveying.Store(false)
			w.surveyPresence()
		})
	}
}

func (w *Watchdog) surveyPresence() {
	p, s := w.plane, &w.presence
	// The segment shows the deaths of neighbours. Among those, only the closing of all matters.
	oneIsEnough := p.cfg.Topology.AllNeighbours(w.group.Members)
	if !oneIsEnough && !w.isLarge() {
		s.spans = overlay.Direct
	}
	if !s.unreliable {
		s.watcherUntil.Store(math.MaxInt64)
	}
	reliable := true
	var unexplained []int
	s.spans = w.seek(message{kind: presenceQuery, context: w.group.Context}, p.patience(), s.spans, func(member int, reply message) bool {
		rank := w.group.Members[member]
		if reply.kind == gone && p2p.PeerState(reply.number) < p2p.Left && !s.hasEnded(rank) {
			unexplained = append(unexplained, rank)
		}
		reliable = w.notePresence(member, reply) && reliable
		return reply.kind == ack && (oneIsEnough || reply.number == isWatcher)
	})
	for _, rank := range unexplained {
		died := p.departure(rank) == p2p.Died
		s.noteEnded(rank, p2p.ErrPeerGone)
		if died {
			break
		}
	}
	s.unreliable = !reliable
	if reliable {
		s.watcherUntil.Store(int64(backoff.Now() + watcherFor))
	} else {
		s.watcherUntil.Store(0)
	}
}

// notePresence acts on a member's reply to a presenceQuery. It reports whether other watchers may leave that
// member to this rank, which gives up no rank of its own host for being silent.
func (w *Watchdog) notePresence(member int, reply message) (reliable bool) {
	p, rank := w.plane, w.group.Members[member]
	_, local := p.cfg.Topology.LocalRank(rank)
	switch state := p2p.PeerState(reply.number); {
	case w.presence.hasEnded(rank):
	case reply.kind == commClosed:
		w.presence.noteEnded(rank, p2p.ErrPeerClosed)
	case reply.kind == gone && (state == p2p.Left || state == p2p.Died):
		if !p.checkNeighbour(rank) {
			p.cfg.Endpoint.SetPeerState(rank, state)
		}
		w.presence.noteEnded(rank, p2p.ErrPeerGone)
	case reply.kind == silent && !local:
		w.failSoon(w.noHeartbeat(member))
	case reply.kind == silent || reply.kind == slow:
		if w.group.Size()-w.presence.countEnded() <= overlay.Direct {
			w.startPoke(member, pingEvery) // it may have closed, and be too busy to say so within any survey
		}
		return !local
	case reply.kind == noReply:
		if limit := p.localCause(rank); limit != nil && !p.cfg.Topology.IsNeighbour(rank) {
			w.failSoon(fmt.Errorf("it cannot connect to rank %d: %w", member, limit))
		}
		return false
	}
	return true
}
