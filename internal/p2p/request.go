package p2p

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

// ErrCancelled is the error of a request that Cancel has undone.
var ErrCancelled = errors.New("the request was cancelled")

// stage is how far a request has got.
type stage uint8

const (
	posted     stage = iota + 1 // a receive waits for a message
	probing                     // a probe waits for a message
	receiving                   // a receive has been matched
	answering                   // it is whole, and its answer to the sender has not been written
	queued                      // a send waits for its link
	announced                   // its first frame has been begun
	retracting                  // the receiver has been asked to forget it
	sending                     // the receiver has matched it
	aborting                    // the request has failed, and a device still accesses its buffer
)

// Request is one send, receive or probe. Its caller sets the first group of fields. Once the request is
// done, the caller may read all exported fields, and may use the request again.
type Request struct {
	// Peer and Tag may be wildcards, except in a send. A match replaces them with those of the message.
	Peer     int
	Tag      int64
	Metadata [MetadataSize]byte // set by the sender, for the receiver to read
	// Waiter, if not nil, is notified when the request is done.
	Waiter *Waiter
	// Detached says that the request must advance even if nobody waits for it.
	Detached bool
	// Paired, if not nil, is a receive from the same peer that the caller of a send waits for too.
	Paired *Request
	// Held says that the caller keeps the buffer from being released. Otherwise the request does.
	Held bool
	// NoDriver says that a receive to host memory must not borrow device memory, since that calls the driver.
	NoDriver bool
	// Synchronous says that a send lasts until a receive has matched it.
	Synchronous bool
	// Limit, if positive, says that a receive has no buffer, and allocates one for the message that it matches. A longer
	// message than Limit is only described, as by a probe.
	Limit int
	// Consume, if not nil, is given a message that would fill the buffer exactly, in place of a copy to that, if the message
	// lies in shared memory. It runs under the endpoint's lock. The bytes were valid only if Consumed is set afterwards.
	Consume  func(message []byte)
	Consumed bool

	Received []byte // what such a receive has allocated, aligned for any type
	InView   bool   // the message went to the view of RecvVia, and not to its host memory
	Size     int    // of the message; a shorter buffer gets only the start of it
	Err      error

	done  atomic.Bool
	stage stage
	first frameKind // of a send
	flags flags     // of a send, or those that the next CTS of a receive has
	sends bool
	lends bool // it counts among the users of its channel's lease

	channel      *channel
	live         list.Link[Request] // in its channel
	queued       list.Link[Request] // in its peer's messages or answering, or in the endpoint's borrowers
	posted       match.Receive[Request]
	others       *watchers
	subscription subscription

	view   offload.View
	host   []byte   // the buffer, unless it is only in device memory
	bounce *message // holds an eager message on its way from or to a device
	loan   *loan    // that the request makes or has been offered

	id            uint64 // of the rendezvous
	wanted, moved int    // how many bytes the receiver wants, and how many of them have got there
	pieces        list.List[piece]
}

// watchers are those who wait for a request besides its Waiter.
type watchers struct {
	waiters []*Waiter
	done    chan struct{}
}

// Done reports whether the request has completed or failed.
func (r *Request) Done() bool { return r.done.Load() }

// begin adds a request to its channel. If that is not possible, it ends the request and reports false.
func (c *Context) begin(r *Request, v offload.View, sends bool) bool {
	e := c.endpoint
	e.counts.Requests++
	if r.done.Load() {
		r.done.Store(false)
	}
	r.Received, r.Consumed = nil, false
	r.Err, r.InView, r.sends, r.flags, r.id, r.wanted, r.moved = c.err, false, sends, 0, 0, 0, 0
	if r.Err == nil && !r.Held {
		r.Err = v.Hold()
	}
	if r.Err != nil {
		e.notify(r)
		return false
	}
	r.view = v
	if r.Detached {
		e.background.detached++
	}
	ch := &c.wildcards
	if r.Peer != match.AnyPeer {
		ch = c.connect(r.Peer)
	}
	ch.add(r)
	return true
}

// end releases all that a request holds, and makes it done.
func (e *Endpoint) end(r *Request, err error) {
	if r.lends {
		e.endLoan(r)
	}
	if r.flags&carries != 0 {
		r.channel.peer.carried -= r.Size
	}
	if r.id != 0 {
		r.channel.peer.rendezvous(r).Delete(match.Numbered(r.id))
	}
	if r.bounce != nil {
		e.release(r.bounce)
	}
	if r.Detached {
		e.background.detached--
		r.channel.noteOutcome(r, err)
	}
	r.channel.remove(r)
	if !r.Held {
		r.view.Drop()
	}
	r.Err, r.stage, r.view, r.host, r.bounce = err, 0, offload.View{}, nil, nil
	e.notify(r)
}

// Skip makes a request done that has no peer.
func (e *Endpoint) Skip(r *Request) {
	e.lock()
	defer e.mu.Unlock()
	r.Err = nil
	e.notify(r)
}

// notify makes a request done. Its owner may reuse it at once, so that comes after all accesses but
// those of its subscription, which are atomic.
func (e *Endpoint) notify(r *Request) {
	waiter, others, failed := r.Waiter, r.others, r.Err != nil && !errors.Is(r.Err, ErrCancelled)
	detached := r.Detached
	if others != nil {
		r.others = nil
	}
	r.done.Store(true)
	if detached {
		r.subscription.publish()
	}
	if waiter != nil {
		e.wake(waiter, failed)
	}
	if others == nil {
		return
	}
	for _, w := range others.waiters {
		e.wake(w, failed)
	}
	if others.done != nil {
		close(others.done)
		e.woke = true
	}
}

func (e *Endpoint) wake(w *Waiter, failed bool) {
	if w.Notify(failed) {
		e.woke = true
		e.counts.Wakes++
	}
}

func (r *Request) watchers() *watchers {
	if r.others == nil {
		r.others = new(watchers)
	}
	return r.others
}

// Watch has w notified when a request is done, and reports false if it is done already.
func (e *Endpoint) Watch(r *Request, w *Waiter) bool {
	e.lock()
	defer e.mu.Unlock()
	switch {
	case r.Done():
		return false
	case r.Waiter == nil:
		r.Waiter = w
	default:
		r.watchers().waiters = append(r.watchers().waiters, w)
	}
	return true
}

// Unwatch undoes Watch.
func (e *Endpoint) Unwatch(r *Request, w *Waiter) {
	e.lock()
	defer e.mu.Unlock()
	if r.Waiter == w {
		r.Waiter = nil
	} else if r.others != nil {
		r.others.waiters = slices.DeleteFunc(r.others.waiters, func(other *Waiter) bool { return other == w })
	}
}

// Closed is a channel that is closed.
var Closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// DoneChan returns a channel that is closed when a detached request is done.
func (e *Endpoint) DoneChan(r *Request) <-chan struct{} {
	e.lock()
	defer e.mu.Unlock()
	if r.Done() {
		return Closed
	}
	w := r.watchers()
	if w.done == nil {
		w.done = make(chan struct{})
	}
	e.attendNow()
	return w.done
}

// Cancel undoes a request if its message can still be as if never begun, and the request then ends with
// ErrCancelled. Otherwise the request goes on until its message is whole. Either may take an answer from
// the peer, whose rank Cancel returns unless the request is done.
func (e *Endpoint) Cancel(r *Request) (peer int, done bool) {
	e.lock()
	defer e.mu.Unlock()
	if r.Done() {
		return 0, true
	}
	p := r.channel.peer
	switch {
	case r.stage == posted || r.stage == probing || r.stage == queued:
		e.abort(r, ErrCancelled)
		return 0, true
	case r.stage == answering:
		e.abort(r, nil)
		return 0, true
	case r.stage == announced && r.first == eager:
		e.abort(r, nil) // the rest of its frame is written from a copy
		return 0, true
	case r.stage == announced:
		r.stage = retracting
		p.push(control{kind: retract, id: r.id})
		e.flush(p)
	}
	return p.rank, false
}

// abort ends a request at whatever stage it is. The caller makes sure that the peer will not wait for it,
// and that no neighbour reads what it has lent.
func (e *Endpoint) abort(r *Request, err error) {
	c, p := r.channel.context, r.channel.peer
	switch r.stage {
	case aborting:
		return
	case posted:
		c.receives.Remove(&r.posted)
	case probing:
		c.probes.Remove(&r.posted)
	case answering:
		p.answering.Remove(&r.queued)
		err = nil // the message is whole
	case queued:
		p.messages.Remove(&r.queued)
		p.credit += r.cost()
	case receiving:
		e.borrowers.Remove(&r.queued)
		p.stopReading(r)
	default:
		e.stopWriting(p, r)
	}
	r.stage, r.Err = aborting, err
	for pc := range r.pieces.All {
		e.abortPiece(pc)
	}
	if r.pieces.Empty() {
		e.end(r, err)
	}
}
