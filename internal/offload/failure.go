package offload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
)

// followers are the streams that have waited for events of one stream, each with the
// number of the latest operation that it waited for. A device reports its own failures to
// every stream, but knows nothing of the host's: those are passed on from here.
type followers struct {
	mu       sync.Mutex
	latest   map[*Stream]uint64
	failedAt uint64 // the operation whose host work failed, or 0
}

// fail ends the stream for good: queued host work is skipped, and waits return err.
func (s *Stream) fail(err error) { s.failure.CompareAndSwap(nil, &err) }

func (s *Stream) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// failFrom fails s, and the streams that wait for its operation number ticket or a later one.
func (s *Stream) failFrom(ticket uint64, err error) {
	s.fail(err)
	f := &s.followers
	f.mu.Lock()
	waiting := f.latest
	f.latest = nil
	if f.failedAt == 0 {
		f.failedAt = ticket
	}
	f.mu.Unlock()
	for follower, latest := range waiting {
		if latest >= ticket {
			follower.failFrom(1, err)
		}
	}
}

// followedBy notes that follower waits for operation number ticket of s.
func (s *Stream) followedBy(follower *Stream, ticket uint64) {
	f := &s.followers
	f.mu.Lock()
	failedAt := f.failedAt
	if _, known := f.latest[follower]; !known {
		maps.DeleteFunc(f.latest, func(old *Stream, _ uint64) bool { return old.synced.Load() == finished })
	}
	if f.latest == nil {
		f.latest = map[*Stream]uint64{}
	}
	f.latest[follower] = max(f.latest[follower], ticket)
	f.mu.Unlock()
	if failedAt != 0 && ticket >= failedAt {
		follower.failFrom(1, s.failed())
	}
}

// follows reports whether s has waited for an event that comes after u.
func (s *Stream) follows(u use) bool {
	f := &u.stream.followers
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.latest[s] >= u.ticket
}

// outcome turns the end of a wait into its result. After a failure it first waits until
// the stream's goroutine has let go of the caller's memory.
func (s *Stream) outcome(ctx context.Context, err error) error {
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

// abandonOn fails the stream if an operation could be queued only in part.
func (s *Stream) abandonOn(err error) error {
	if err != nil {
		s.fail(err)
	}
	return err
}

// runAside runs t on a stream's goroutine, where the user could not recover from a panic
// in their operator.
func (t task) runAside() (err error) {
	if t.work.byUser() {
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("operator %q panicked: %v", t.work.kernel.Name, r)
			}
		}()
	}
	return t.run(t.work, t.piece)
}
