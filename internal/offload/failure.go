package offload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
)

// dependents are the streams that have waited for events of one stream, each with the
// number of the latest operation that it waited for. A device reports its own failures to
// every stream, but knows nothing of the host's: those are passed on from here.
type dependents struct {
	mu       sync.Mutex
	latest   map[*Stream]uint64
	failedAt uint64 // the operation whose host work failed, or 0
}

// fail ends the stream for good: queued host work is skipped, and waits return err.
func (s *streamCore) fail(err error) { s.failure.CompareAndSwap(nil, &err) }

func (s *streamCore) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// failFrom fails s, and the streams that wait for its operation number ticket or a later one.
func (s *Stream) failFrom(seq uint64, err error) {
	s.fail(err)
	f := &s.dependents
	f.mu.Lock()
	waiting := f.latest
	f.latest = nil
	if f.failedAt == 0 {
		f.failedAt = seq
	}
	f.mu.Unlock()
	for dependent, latest := range waiting {
		if latest >= seq {
			dependent.failFrom(1, err)
		}
	}
}

// addDependent notes that follower waits for operation number ticket of s.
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
	f.mu.Unlock()
	if failedAt != 0 && seq >= failedAt {
		dependent.failFrom(1, s.failed())
	}
}

// isOrderedAfter reports whether s has waited for an event that comes after u.
func (s *Stream) isOrderedAfter(u use) bool {
	f := &u.stream.dependents
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest[s] >= u.seq
}

// waitResult turns the end of a wait into its result. After a failure it first waits until
// the stream's goroutine has let go of the caller's memory.
func (s *Stream) waitResult(ctx context.Context, err error) error {
	hostOrder.Load()
	if err != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	if err != nil {
		s.fail(err)
	}
	if err = s.failed(); err != nil {
		s.gate.Load().drain()
	}
	return err
}

// failOn fails the stream if an operation could be queued only in part.
func (s *streamCore) failOn(err error) error {
	if err != nil {
		s.fail(err)
	}
	return err
}

// runRecovering runs t on a stream's goroutine, where the user could not recover from a panic
// in their operator.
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
