package match

import (
	"errors"
	"slices"
	"sync/atomic"
)

// NoteSize is the length of an envelope's note.
const NoteSize = 24

// Envelope travels with a message. A receive takes a message of its Context and Tag.
type Envelope struct {
	Context uint32
	Tag     int64
	Note    [NoteSize]byte // the sender's, for the receiver to read
}

// The ways in which a request fails, apart from the loss of its peer.
var (
	ErrCancelled = errors.New("cancelled")
	ErrWithdrawn = errors.New("the sender gave up")
)

// Request is one send or receive. Its caller sets Peer and Envelope, may read the
// exported fields once it is done, and may then use it again.
type Request struct {
	Peer int
	Envelope
	Size int // of the message; a shorter buffer gets only the start of it
	Err  error

	buf   []byte
	id    uint32 // of the offer
	moved int    // bytes of data frames so far
	done  atomic.Bool
}

// Done reports whether the request has ended, well or badly.
func (r *Request) Done() bool { return r.done.Load() }

func (r *Request) start(buf []byte) {
	r.buf, r.Size, r.Err, r.moved = buf, len(buf), nil, 0
	r.done.Store(false)
}

func (r *Request) finish(err error) {
	r.buf, r.Err = nil, err
	r.done.Store(true)
}

// Cancel ends a request that has been started, unless it is done. Its buffer is not
// touched afterwards.
func (e *Endpoint) Cancel(r *Request) {
	if r.Done() {
		return
	}
	e.lock()
	defer e.mu.Unlock()
	if !r.Done() {
		p := e.peer(r.Peer)
		p.cancelSend(r)
		p.cancelReceive(r)
		r.finish(ErrCancelled)
	}
}

// requests is a short list in order of posting.
type requests []*Request

// take removes and returns the first request that matches, or nil.
func (l *requests) take(matches func(*Request) bool) *Request {
	i := slices.IndexFunc(*l, matches)
	if i < 0 {
		return nil
	}
	r := (*l)[i]
	*l = slices.Delete(*l, i, i+1)
	return r
}

func (l *requests) remove(r *Request) bool {
	return l.take(func(o *Request) bool { return o == r }) != nil
}

func (l *requests) takeID(id uint32) *Request {
	return l.take(func(r *Request) bool { return r.id == id })
}

func (l *requests) fail(err error) {
	for _, r := range *l {
		r.finish(err)
	}
	*l = nil
}
