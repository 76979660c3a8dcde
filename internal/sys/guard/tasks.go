package guard

import (
	"context"
	"sync"
)

// Tasks is a set of goroutines that end together.
type Tasks struct {
	starting Guard
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// NewTasks returns an empty set.
func NewTasks() *Tasks {
	t := new(Tasks)
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Context returns a context that Close cancels.
func (t *Tasks) Context() context.Context { return t.ctx }

// Go runs f on a new goroutine. After Close it does nothing and reports false, and the context has
// then been cancelled.
func (t *Tasks) Go(f func()) bool {
	if !t.starting.Acquire() {
		return false
	}
	defer t.starting.Release()
	t.running.Go(f)
	return true
}

// Close cancels the context, and waits for the goroutines.
func (t *Tasks) Close() {
	t.cancel()
	t.starting.Close()
	t.starting.Wait()
	t.running.Wait()
}
