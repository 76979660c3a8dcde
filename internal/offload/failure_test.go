package offload

import (
	"errors"
	"testing"
	"time"
)

// A run that came sooner could miss the abort, and give its peers what the failed work has left in a buffer.
func TestAStreamWithBindingsIsNotReleasedWithinTheAbortLag(t *testing.T) {
	d, _ := openFake(t, 0)
	s := newStream(t, d)
	d.bindings.Store(&[]*Binding{{}})
	defer d.bindings.Store(nil)
	failure, began := errors.New("its host work has failed"), time.Now()
	s.failFrom(1, failure)
	if time.Since(began) <= abortLag {
		t.Error("the failure has returned while a kernel could still miss it")
	}
	expectIs(t, "Close", s.Close(), failure)
}
