package guard

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// slowCloser takes a second to close.
type slowCloser struct{ closed bool }

func (c *slowCloser) Close() error {
	time.Sleep(time.Second)
	c.closed = true
	return nil
}

func TestStopPreventsACloseOrWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var kept, closed slowCloser
		stoppedFirst, stop := CloseWhenDone(ctx, &kept)(), CloseWhenDone(ctx, &closed)
		cancel()
		if stop() || !closed.closed {
			t.Error("after its context has ended, stop has not waited for the close")
		}
		time.Sleep(time.Minute)
		if !stoppedFirst || kept.closed {
			t.Error("stop has not prevented the close")
		}
	})
}
