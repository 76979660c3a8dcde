//go:build amd64 || arm64

package cuda

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

func TestWorkIsQueuedUnderTheLockOfItsContextAndQueriesAreNot(t *testing.T) {
	const context = 0x100
	locked := map[*symbol]bool{}
	for _, s := range []*symbol{cuCtxPushCurrent, cuCtxPopCurrent, cuThreadExchangeStreamCaptureMode, cuStreamWaitValue32, cuStreamWaitEvent, cuStreamQuery} {
		fakeFunction(t, s, func() result {
			locked[s] = submitLockOf(context).holder.Load() != 0
			return success
		})
	}
	defer func(before bool) { findsContexts = before }(findsContexts)
	for _, findsContexts = range []bool{false, true} {
		clear(locked)
		s := (&device{context: context}).newStream(0x200, false)
		_, _ = s.Await(8, 1), s.Wait(&event{}) // the fakes succeed
		_, _ = s.Done()
		if !locked[cuStreamWaitValue32] || !locked[cuStreamWaitEvent] || locked[cuStreamQuery] {
			t.Errorf("under the lock: a wait for a word %t, one for an event %t, a query %t", locked[cuStreamWaitValue32], locked[cuStreamWaitEvent], locked[cuStreamQuery])
		}
	}
}

func TestTheSubmitLockExcludes(t *testing.T) {
	var l submitLock
	var threads sync.WaitGroup
	count := 0
	for range 4 {
		threads.Go(func() {
			for range 500 {
				ticket := l.lock(time.Hour)
				before := count
				runtime.Gosched()
				count = before + 1
				l.unlock(ticket)
			}
		})
	}
	threads.Wait()
	if count != 2000 {
		t.Errorf("the count is %d", count)
	}
}

func TestTheSubmitLockIsTakenFromACallThatWaits(t *testing.T) {
	var l submitLock
	first := l.lock(submitPatience)
	second := l.lock(submitPatience)
	l.unlock(first)
	if holder := l.holder.Load(); holder != second {
		t.Errorf("the holder is %d, want %d", holder, second)
	}
}
