package match

import (
	"errors"
	"slices"
	"sync/atomic"
)

// MetadataSize is the length of an envelope's metadata.
const MetadataSize = 32

// Envelope travels with a message. A receive matches a message that has its Context and Tag.
type Envelope struct {
	Context  uint64
	Tag      int64
	Metadata [MetadataSize]byte // set by the sender, for the receiver to read
}

// These are the errors of a request whose link has not failed.
var (
	ErrCancelled     = errors.New("the request was cancelled")
	ErrSendCancelled = errors.New("the sender gave up")
)

// Request is one send, receive or probe. Its caller sets Peer and Envelope. Once the request is
// done, the caller may read the exported fields, and may use the request again.
type Request struct {
	Peer int
	Envelope
	Size    int    // of the message; a shorter buffer gets only the start of it
	Token   uint64 // if not 0, what SendToken sent in place of the bytes
	Matched bool   // a receive has been matched with a message
	Err     error

	buf      []byte
	id       uint64 // of the rendezvous
	moved    int    // the bytes of buf that frames have been assigned so far
	sequence uint64
	probe    bool
	done     atomic.Bool
}

// Done reports whether the request has completed or failed.
func (r *Request) Done() bool { return r.done.Load() }

func (r *Request) start(buf []byte) {
	r.buf, r.Size, r.Err, r.moved = buf, len(buf), nil, 0
	r.Token, r.Matched, r.probe = 0, false, false
	if r.done.Load() {
		r.done.Store(false)
	}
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
	e.end(r, ErrCancelled)
}

func (e *Endpoint) end(r *Request, err error) {
	if r.Done() {
		return
	}
	if !e.wildcards.remove(r) {
		p := e.peer(r.Peer)
		p.cancelReceive(r)
		p.cancelSend(r)
	}
	if !r.Done() {
		r.finish(err)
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
	return l.takeAt(i)
}

func (l *requests) takeAt(i int) *Request {
	r, last := (*l)[i], len(*l)-1
	if i < last {
		copy((*l)[i:], (*l)[i+1:])
	}
	(*l)[last], *l = nil, (*l)[:last]
	return r
}

func (l *requests) remove(r *Request) bool {
	return l.take(func(o *Request) bool { return o == r }) != nil
}

func (l *requests) takeID(id uint64) *Request {
	return l.take(func(r *Request) bool { return r.id == id })
}

func (l *requests) fail(err error) {
	for _, r := range *l {
		r.finish(err)
	}
	*l = nil
}
