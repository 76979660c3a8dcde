package guard

import (
	"context"
	"io"
)

// AfterFunc is context.AfterFunc, except that a stop which comes too late waits until f has returned. stop may be
// called only once.
func AfterFunc(ctx context.Context, f func()) (stop func() bool) {
	returned := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(returned)
		f()
	})
	return func() bool {
		if prevent() {
			return true
		}
		<-returned
		return false
	}
}

// CloseWhenDone closes c when ctx ends, as by AfterFunc. A second Close of a socket does not wait for the first, so
// with context.AfterFunc the descriptor could outlast its owner.
func CloseWhenDone(ctx context.Context, c io.Closer) (stop func() bool) {
	return AfterFunc(ctx, func() { c.Close() })
}
