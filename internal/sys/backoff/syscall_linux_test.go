package backoff

import (
	"runtime"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// wakeOne reports whether a thread was asleep on word.
func wakeOne(word *atomic.Uint32) bool {
	const futexWake = 1
	woken, _, _ := unix.Syscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, 1)
	return woken == 1
}

func expectToReturn(t *testing.T, what string, sleep func()) {
	t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		sleep()
	}()
	select {
	case <-done:
	case <-time.After(time.Minute):
		t.Fatalf("%s hangs", what)
	}
}

func TestFutexEndsWithItsLimitOrAChangedWord(t *testing.T) {
	var word atomic.Uint32
	word.Store(1)
	expectToReturn(t, "a sleep on a word that has changed", func() { Futex(&word, 0, For(time.Hour)) })
	expectToReturn(t, "a short sleep", func() { Futex(&word, 1, For(time.Microsecond)) })
	expectToReturn(t, "a nap", func() { Futex(&word, 1, NapLimit()) })
}

// The waker needs the sleeper's processor, and a collection has to stop the sleeper and scan its stack.
func TestTheProcessRunsOnWhileAGoroutineSleepsInTheKernel(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var word atomic.Uint32
	word.Store(1)
	expectToReturn(t, "a sleep that is woken", func() {
		var woken atomic.Bool
		done := make(chan struct{})
		go func() {
			defer close(done)
			for !woken.Load() {
				Futex(&word, 1, For(time.Hour))
			}
		}()
		for asleep := false; !asleep; asleep = wakeOne(&word) {
			runtime.Gosched()
			runtime.GC()
		}
		woken.Store(true)
		word.Store(0)
		wakeOne(&word)
		<-done
	})
}
