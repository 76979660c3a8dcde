package offload

import (
	"errors"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

var errElsewhere = errors.New("other work has failed")

// waitingFor returns a stream that waits for the work on s so far.
func waitingFor(t *testing.T, s *Stream) *Stream {
	dependent := newStream(t, s.device)
	e, err := s.device.NewEvent()
	check(t, err)
	check(t, errors.Join(s.Record(e), dependent.WaitEvent(e)))
	return dependent
}

// failsToo waits for a stream, and returns an error unless it reports errElsewhere.
func failsToo(s *Stream) error {
	if err := s.Close(); !errors.Is(err, errElsewhere) {
		return errors.Join(errors.New("the stream has not got the failure"), err)
	}
	return nil
}

// slowOwner is a plan that takes until a channel is closed to fail.
type slowOwner struct {
	BindingOwner
	failed chan struct{}
}

func (o slowOwner) StreamFailed(error) { <-o.failed }

func (slowOwner) Close() {}

func (slowOwner) Alive(int) bool { return true }

// pendingOn returns a binding that the failure of s concerns.
func pendingOn(t *testing.T, s *Stream, owner BindingOwner) *Binding {
	d := s.device
	b := d.NewBinding(&BindingParts{Ranks: 1, Meets: true, Words: pinnedWords(t, d, 1), State: allocOn(t, d, driver.DeviceMemory)}, owner)
	b.foreign = []*Stream{s}
	t.Cleanup(b.Close)
	return b
}

func TestAStreamIsHeldUntilItsFailureHasReachedThoseThatWaitForIt(t *testing.T) {
	d, _ := openFake(t, 0)
	s, owner := newStream(t, d), slowOwner{failed: make(chan struct{})}
	pendingOn(t, s, owner)
	finish := holdByCollective(t, s)
	dependent := waitingFor(t, s)
	go s.failFrom(1, errElsewhere)
	eventually(t, "the stream fails", func() bool { return s.failed() != nil })
	finish()
	expectWaits(t, "the dependent stream", func() { close(owner.failed) }, func() error { return failsToo(dependent) })
	check(t, failsToo(s))
}

func TestALaterFailureReachesThoseThatWaitForWorkThatItHasSkipped(t *testing.T) {
	for name, fail := range map[string]func(s *Stream){
		"of the stream":   func(s *Stream) { s.fail(errElsewhere) },
		"of an operation": func(s *Stream) { s.failFrom(s.queued.Load()+1, errElsewhere) },
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := openFake(t, 0)
			s := newStream(t, d)
			finish := holdByCollective(t, s)
			dependent := waitingFor(t, s)
			fail(s)
			finish()
			check(t, errors.Join(failsToo(dependent), failsToo(s)))
		})
	}
}

// A run that came sooner could miss the abort, and give its peers what the failed work has left in a buffer.
func TestAFailedStreamIsHeldUntilNoKernelCanMissTheAbort(t *testing.T) {
	d, _ := openFake(t, 0)
	s, owner := newStream(t, d), slowOwner{failed: make(chan struct{})}
	close(owner.failed)
	b := pendingOn(t, s, owner)
	began := time.Now()
	s.failFrom(1, errElsewhere)
	awaitSpread()
	if held := time.Since(began); !b.Aborted() || held <= abortLag {
		t.Errorf("the stream may be released after %v, and the binding is aborted: %v", held, b.Aborted())
	}
	check(t, failsToo(s))
}
