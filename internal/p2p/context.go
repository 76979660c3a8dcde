package p2p

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// Context holds the messages of one communicator. Its peers are ranks of the job.
type Context struct {
	endpoint *Endpoint
	id       uint64
	err      error // why it takes no more requests

	receives, probes match.Posted[Request]
	unexpected       match.Unexpected[message]

	channels  map[int]*channel // by peer
	latest    *channel         // the one of them that was used last
	wildcards channel          // holds the unmatched requests for any peer
	requests  int              // that are not done

	// A request for any peer fails with senderErr unless it finds a message of one of lostSenders.
	senderErr   error
	lostSenders []int

	awaited    list.List[channel] // those that have had a request or a Peek since the last Survey
	anyAwaited atomic.Bool
}

// channel is the traffic of one context with one peer.
type channel struct {
	context *Context
	peer    *peer // nil for a context's wildcards
	err     error // why no more messages can pass
	live    list.List[Request]
	lease   lease

	ofPeer, awaited, revoking list.Link[channel]

	heard       bool  // a message has arrived since the last Survey
	idleSurveys int   // those in a row that found none
	used        bool  // the peer's present link has carried a message of it
	interrupted bool  // such a link has failed, and it is not yet known why
	failedSends int   // detached ones
	sentUpTo    int64 // where its latest message ends in the bytes that were written to the peer
}

// Context returns the context with an identifier, which all its ranks use and no other context has.
func (e *Endpoint) Context(id uint64) *Context {
	e.lock()
	defer e.mu.Unlock()
	if c := e.context(id); c != nil {
		return c
	}
	return &Context{endpoint: e, id: id, err: fault.ErrClosed}
}

// context returns nil for a context that has been closed. A message may come before its context is asked for.
func (e *Endpoint) context(id uint64) *Context {
	c := e.contexts[id]
	if c != nil {
		return c
	}
	if _, closed := e.closedContexts[id]; closed || e.closing {
		return nil
	}
	c = &Context{endpoint: e, id: id, channels: map[int]*channel{}}
	c.wildcards.context, e.contexts[id] = c, c
	return c
}

// existing returns the channel to a rank, or nil.
func (c *Context) existing(rank int) *channel {
	if ch := c.latest; ch != nil && ch.peer.rank == rank {
		return ch
	}
	ch := c.channels[rank]
	if ch != nil {
		c.latest = ch
	}
	return ch
}

func (c *Context) channel(p *peer) *channel {
	ch := c.existing(p.rank)
	if ch == nil {
		ch = &channel{context: c, peer: p, err: p.err}
		c.channels[p.rank] = ch
		p.channels.Push(&ch.ofPeer, ch)
	}
	return ch
}

// takesFrom reports whether neither the context nor its channel to p has failed.
func (c *Context) takesFrom(p *peer) bool { return c.err == nil && c.channel(p).err == nil }

// connect returns the channel to a rank, and asks for the link unless the channel has failed. The channel is
// made first, so that it fails if the link cannot be made.
func (c *Context) connect(rank int) *channel {
	ch := c.existing(rank)
	if ch == nil {
		ch = c.channel(c.endpoint.peer(rank))
	}
	if !ch.peer.dialled && ch.err == nil {
		c.endpoint.connect(rank)
	}
	return ch
}

func (ch *channel) add(r *Request) {
	c := ch.context
	r.channel = ch
	ch.live.Push(&r.live, r)
	c.requests++
	if ch.peer == nil {
		c.endpoint.wildcards++
	} else {
		ch.peer.requests++
	}
}

func (ch *channel) remove(r *Request) {
	c := ch.context
	r.channel = nil
	ch.live.Remove(&r.live)
	c.requests--
	if ch.peer == nil {
		c.endpoint.wildcards--
	} else {
		ch.peer.requests--
	}
}

// markAwaited has the next Survey report the channel.
func (ch *channel) markAwaited() {
	if !ch.awaited.Listed() {
		c := ch.context
		c.awaited.Push(&ch.awaited, ch)
		c.anyAwaited.Store(true)
	}
}

// posted does what is due after a request has been begun, under the same lock.
func (e *Endpoint) posted(ch *channel, detached bool) {
	if ch.peer == nil || ch.peer.requests > 0 {
		ch.markAwaited()
		e.activate(ch.peer)
		e.interruptSleep()
	}
	if detached && e.background.detached > 0 {
		e.noteDriven()
		e.attend()
	}
}

// failChannel fails the requests of a channel, and all later ones. Unless the context has failed, it spares
// those whose messages have passed whole. Requests that have lent their buffers end once the peer no longer
// reads those.
func (e *Endpoint) failChannel(ch *channel, err error) {
	if ch.err == nil || errors.Is(err, fault.ErrClosed) {
		ch.err = err
	}
	ch.interrupted = false
	unread := e.revoke(ch)
	for r := range ch.live.All {
		if (unread || !r.lends) && (ch.context.err != nil || !r.needsOnlyDevice()) {
			e.abort(r, ch.err)
		}
	}
}

// Fail fails all requests of the context, and all later ones. It tells no peer: each must learn of the
// failure in another way.
func (c *Context) Fail(err error) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	c.fail(err)
}

func (c *Context) fail(err error) {
	if c.err != nil {
		return
	}
	e := c.endpoint
	c.err = err
	c.anyAwaited.Store(true) // the next Survey reports the error
	e.failChannel(&c.wildcards, err)
	for _, ch := range c.channels {
		ch.err = err
		e.failChannel(ch, err)
	}
	for m := range c.unexpected.All {
		p := m.from
		e.forget(c, m)
		e.flush(p)
	}
	e.interruptSleep()
}

// LoseSenders fails the requests for any peer because of one that will send no more. Later ones fail too,
// unless they match a message that one of these ranks has sent. The first rank, if any, is the one to blame.
func (c *Context) LoseSenders(ranks []int, err error) {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	c.senderErr, c.lostSenders = err, slices.Clone(ranks)
	c.failWildcards(c.blamed(), err)
}

// FailWildcards fails the present requests for any peer, and blames a rank for it.
func (c *Context) FailWildcards(rank int, err error) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	c.failWildcards(rank, err)
}

func (c *Context) failWildcards(rank int, err error) {
	for r := range c.wildcards.live.All {
		r.Peer = rank
		c.endpoint.abort(r, err)
	}
	c.endpoint.interruptSleep()
}

// blamed returns the peer that senderErr is about.
func (c *Context) blamed() int {
	if len(c.lostSenders) == 0 {
		return match.AnyPeer
	}
	return c.lostSenders[0]
}

// PeerErr returns why no more messages will come from a peer, or nil.
func (c *Context) PeerErr(rank int) error {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	if c.err != nil {
		return nil
	}
	if ch := c.existing(rank); ch != nil {
		return ch.err
	}
	return e.peer(rank).err
}

// KnownPeer is a peer that has a link, or of which it is known that no more messages will come.
type KnownPeer struct {
	Rank int
	Err  error // why none will come, or nil
}

// KnownPeers returns those peers in ascending order, whether or not they have the context. There are none once the
// context has failed.
func (c *Context) KnownPeers() (found []KnownPeer) {
	e := c.endpoint
	e.lock()
	defer e.mu.Unlock()
	if c.err != nil {
		return nil
	}
	for _, p := range e.known {
		err := p.err
		if ch := c.channels[p.rank]; ch != nil {
			err = ch.err
		}
		if err == nil && !p.linked() && p.state != Present {
			err = ErrPeerGone
		}
		if err != nil || p.linked() {
			found = append(found, KnownPeer{p.rank, err})
		}
	}
	slices.SortFunc(found, func(a, b KnownPeer) int { return a.Rank - b.Rank })
	return found
}

// Awaited is a peer, or AnyPeer, that requests wait for or that Peek has asked about.
type Awaited struct {
	Peer int
	Idle int // the surveys in a row that have found no new message from it, or no new match for AnyPeer
}

// Survey appends the peers that have been awaited since its last call. It also returns the error that has
// failed the context, once.
func (c *Context) Survey(found []Awaited) ([]Awaited, error) {
	if !c.anyAwaited.Load() {
		return found, nil
	}
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	for ch := range c.awaited.All {
		ch.idleSurveys++
		if ch.heard {
			ch.heard, ch.idleSurveys = false, 0
		}
		a := Awaited{match.AnyPeer, ch.idleSurveys}
		if ch.peer != nil {
			a.Peer = ch.peer.rank
		}
		found = append(found, a)
		if ch.live.Empty() {
			c.awaited.Remove(&ch.awaited)
		}
	}
	c.anyAwaited.Store(!c.awaited.Empty())
	return found, c.err
}

// Unmatched describes a message in the unexpected queue.
type Unmatched struct {
	Peer int
	Tag  int64
	Size int
}

// Unmatched yields the messages of users that no receive has matched, oldest first. The loop must not call
// the endpoint.
func (c *Context) Unmatched(yield func(Unmatched) bool) {
	c.endpoint.lock()
	defer c.endpoint.mu.Unlock()
	for m := range c.unexpected.All {
		if match.IsUserTag(m.tag) && !yield(Unmatched{m.from.rank, m.tag, m.size}) {
			return
		}
	}
}
