package guard

import (
	"context"
	"io"
)

// CloseWhenDone closes c when ctx ends, unless stop is called first. stop may be called once, and reports whether
// it came first. If it did not, it waits until c is closed. A second Close of a socket does not wait for the first, so
// the descriptor could otherwise outlast its owner.
func CloseWhenDone(ctx context.Context, c io.Closer) (stop func() bool) {
	closed := make(chan struct{})
	stopClosing := context.AfterFunc(ctx, func() {
		defer close(closed)
		c.Close()
	})
	return func() bool {
		if stopClosing() {
			return true
		}
		<-closed
		return false
	}
}
