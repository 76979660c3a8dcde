package comm

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Request stands for a send, a receive, a collective or the exchange of a halo that has been started, and that
// advances while its caller does other things. It is a small value. Once it is over, it
// gives the same outcome every time. The zero Request is over, and has succeeded.
type Request struct{ requestBox }

type requestBox = opaque.Box[communicator.Request]

func requestsOf(requests []Request) []communicator.Request {
	return unsafe.Slice(opaque.Unwrap(unsafe.SliceData(requests)), len(requests))
}

// Wait waits until r is over. If ctx ends first, so does r, as its blocking form would.
func (r Request) Wait(ctx context.Context) error { return WaitAll(ctx, r) }

// Done returns a channel that is closed when r is over, for a select. Unlike a Wait whose context
// ends, leaving the select does not end r. Wait and Test then give the outcome at once.
func (r Request) Done() <-chan struct{} { return opaque.Unwrap(&r).Done() }

// Test reports, without waiting, whether r is over, and if so its error. It also lets r advance.
func (r Request) Test() (bool, error) {
	over, _, err := opaque.Unwrap(&r).Test()
	return over, err
}

// Status describes the message of a receive that is over, and is otherwise zero.
func (r Request) Status() Status {
	_, s, _ := opaque.Unwrap(&r).Test() // Wait and Test give the error
	return Status(s)
}

// WaitAll waits until all requests are over, and returns the error of the first that failed.
// If ctx ends first, so do they.
func WaitAll(ctx context.Context, requests ...Request) error {
	return communicator.WaitAll(ctx, requestsOf(requests))
}

// WaitAny waits until one of the requests is over, replaces it with the zero Request, and
// returns its index and outcome. It passes over zero Requests, and if there are no others
// the index is -1. If ctx ends first, so do all of them. A loop that passes the same long slice each
// time takes constant time for each request, as long as they keep ending.
func WaitAny(ctx context.Context, requests []Request) (int, Status, error) {
	i, s, err := communicator.WaitAny(ctx, requestsOf(requests))
	return i, Status(s), err
}
