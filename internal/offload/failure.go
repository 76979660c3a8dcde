package offload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// dependents holds the streams that have waited for events of one stream, each with the number of
// the latest operation that it waited for. The device reports its own failures to every stream,
// but it does not see a failure of host work. The engine passes those on to the dependents.
type dependents struct {
	mu       sync.Mutex
	latest   map[*Stream]uint64
	failedAt uint64 // the first operation whose host work failed or was skipped, or 0
}

// fail marks the stream as failed. Queued host work is skipped, and waits return err.
func (s *streamCore) fail(err error) {
	s.failure.CompareAndSwap(nil, &err)
	if word := s.status.Load(); word != nil {
		word.Store(1)
	}
}

// pastFailure is a failure that a stream has recovered from, and the operations that it concerns.
type pastFailure struct {
	err         error
	first, last uint64
}

// recoverIfDefault makes the default stream usable again, if Sync is about to return its failure and it is idle.
// Nobody could close and replace that stream.
func (s *Stream) recoverIfDefault(reported error) {
	if failure := s.failed(); failure == nil || !errors.Is(reported, failure) || !s.isDefault() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isCaptured() {
		return
	}
	if idle, err := s.drv.Done(); !idle || err != nil {
		return
	}
	f := &s.dependents
	f.mu.Lock()
	defer f.mu.Unlock()
	s.recovered.Store(&pastFailure{reported, f.failedAt, s.queued.Add(1) - 1})
	s.markComplete(s.queued.Load())
	f.failedAt, f.latest = 0, nil
	s.failure.Store(nil)
	if word := s.status.Load(); word != nil {
		word.Store(0)
	}
}

// failureOf returns the failure that a wait for operation number seq must report, or nil.
func (s *Stream) failureOf(seq uint64) error {
	err := s.failed()
	if past := s.recovered.Load(); past != nil && past.first <= seq && seq <= past.last {
		return past.err
	}
	return err
}

func (s *streamCore) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// spread tells whether failures have reached all that they concern. Streams of different devices can wait for each
// other, so there is one for the process.
var spread struct {
	underWay  atomic.Int32  // calls of failFrom and of Binding.Abort
	abortedAt atomic.Uint64 // when the latest binding was aborted, by backoff.Now
}

// awaitSpread comes between a failure and the release of a stream, whose buffers may then hold anything. It returns
// when the streams that wait for that one have failed too, and no kernel of a bound plan can miss its abort.
func awaitSpread() {
	_ = poll(context.Background(), condition(func() bool { return spread.underWay.Load() == 0 })) // cannot fail
	time.Sleep(time.Duration(spread.abortedAt.Load()) + abortDelay - backoff.Now())
}

// failFrom fails s, the plans that have runs pending on it, and the streams that wait for its operation number seq or
// a later one.
func (s *Stream) failFrom(seq uint64, err error) {
	spread.underWay.Add(1)
	defer spread.underWay.Add(-1)
	s.fail(err)
	waiting, first := s.dependents.takeFrom(seq)
	if bindings := s.device.bindings.Load(); first && bindings != nil {
		for _, b := range *bindings {
			b.streamFailed(s, err)
		}
	}
	for _, dependent := range waiting {
		dependent.failFrom(1, err)
	}
}

// takeFrom notes that operation number seq has failed, and reports whether none had before. It removes and returns
// the streams that wait for it or a later one.
func (f *dependents) takeFrom(seq uint64) (waiting []*Stream, first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	first = f.failedAt == 0
	if first || seq < f.failedAt {
		f.failedAt = seq
	}
	for dependent, latest := range f.latest {
		if latest >= seq {
			waiting = append(waiting, dependent)
			delete(f.latest, dependent)
		}
	}
	return waiting, first
}

func (f *dependents) hasFailed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failedAt != 0
}

// addDependent notes that dependent waits for operation number seq of s.
func (s *Stream) addDependent(dependent *Stream, seq uint64) {
	f := &s.dependents
	f.mu.Lock()
	failedAt := f.failedAt
	if _, known := f.latest[dependent]; !known {
		maps.DeleteFunc(f.latest, func(old *Stream, _ uint64) bool { return old.synced.Load() == allComplete })
	}
	if f.latest == nil {
		f.latest = map[*Stream]uint64{}
	}
	f.latest[dependent] = max(f.latest[dependent], seq)
	err := s.failureOf(seq)
	f.mu.Unlock()
	if err != nil && seq >= failedAt {
		dependent.failFrom(1, err)
	}
}

// isOrderedAfter reports whether s has waited for an event that comes after u.
func (s *Stream) isOrderedAfter(u use) bool {
	f := &u.stream.dependents
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest[s] >= u.seq
}

// waitResult returns the result of a wait for operation number seq that ended with err.
// If the stream has failed, it first waits until the gate's goroutine has stopped using the caller's memory.
func (s *Stream) waitResult(ctx context.Context, seq uint64, err error) error {
	hostOrder.Load()
	if err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	if err != nil {
		s.failFrom(s.synced.Load()+1, err)
	}
	if s.failed() != nil {
		s.gate.Load().drain()
	}
	return s.failureOf(seq)
}

// failOn fails the stream if err is not nil, and returns err. It is called when an operation may
// have been queued only in part.
func (s *streamCore) failOn(err error) error {
	if err != nil {
		s.fail(err)
	}
	return err
}

// runRecovering runs t on the gate's goroutine. It turns a panic in a user's operator into an
// error, since the user cannot recover from it there.
func (t task) runRecovering() (err error) {
	if t.work.hasUserFunc() {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("operator %q panicked: %v", t.work.kernel.Name, r)
			}
		}()
	}
	return t.run(t.work, t.piece)
}
