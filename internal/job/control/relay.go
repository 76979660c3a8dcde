package control

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/job/control/overlay"
)

// relayLife is how long a relay goes on with a survey that is not polled.
const relayLife = 5 * time.Second

// relays holds the surveys that this rank runs for others.
type relays struct {
	lastID atomic.Uint64 // of the spans that this rank has handed on

	mu      sync.Mutex
	running map[relayKey]*relayed
}

type relayKey struct {
	peer int
	id   uint64
}

type relayed struct {
	*survey
	cancel context.CancelFunc
	expiry *time.Timer
}

// handleRelay replies to a relayStart or a relayPoll. The reply has no body if there is no such survey.
func (p *Plane) handleRelay(peer int, m message) message {
	key := relayKey{peer, m.number}
	p.relays.mu.Lock()
	r := p.relays.running[key]
	if r == nil && m.kind == relayStart {
		r = p.startRelayLocked(key, m.body)
	}
	p.relays.mu.Unlock()
	if r == nil {
		return message{kind: ack}
	}
	r.expiry.Reset(relayLife)
	replies, ended := r.soFar()
	reply := message{kind: ack, body: encodeReplies(replies)}
	if ended && !r.stopped() {
		reply.number = relayEnded
		p.endRelay(key)
	}
	return reply
}

// startRelayLocked starts the survey of an encoded question. It returns nil if that is malformed.
func (p *Plane) startRelayLocked(key relayKey, encoded []byte) *relayed {
	q, ok := decodeQuestion(encoded, p.cfg.Topology.Size)
	if !ok || len(q.ranks) > 1 && q.ranks[0] != p.rank {
		return nil
	}
	ctx, cancel := context.WithCancel(p.tasks.Context())
	r := &relayed{cancel: cancel, expiry: time.AfterFunc(relayLife, func() { p.endRelay(key) })}
	if q.ranks[0] == p.rank {
		all := overlay.Span{End: len(q.ranks)}
		r.survey = p.startSurvey(ctx, q, append(all.Children(), all.Head()))
	} else {
		r.survey = p.startRouted(ctx, q)
	}
	p.relays.running[key] = r
	return r
}

func (p *Plane) endRelay(key relayKey) {
	p.relays.mu.Lock()
	defer p.relays.mu.Unlock()
	if r := p.relays.running[key]; r != nil {
		r.expiry.Stop()
		r.cancel()
		delete(p.relays.running, key)
	}
}
