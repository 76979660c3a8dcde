package control

import (
	"strings"
	"testing"
)

func TestFlushIsWatchedWhileAMessageIsNotAcknowledged(t *testing.T) {
	ranks := newRanks(t, 3)
	r := ranks[0]
	r.send(1, 0)
	r.fabric.Delay(0, 2)
	for range 10 {
		r.send(2, 0)
	}
	r.world.Close()
	flushed := make(chan error)
	go func() { flushed <- r.Flush() }()
	until(t, "the status names the wait", func() bool { return strings.HasPrefix(r.Status(), "in close on world at flush_test.go:") })
	if status := r.Status(); !strings.HasSuffix(status, " for rank 2") {
		t.Errorf("the status is %q", status)
	}
	r.fabric.Resume(0, 2)
	if err := <-flushed; err != nil || !strings.HasPrefix(r.Status(), "in its own code") {
		t.Errorf("the error is %v, and the status %q", err, r.Status())
	}
}
