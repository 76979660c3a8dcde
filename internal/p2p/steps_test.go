package p2p

import (
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload"
)

// These advance the ranks of a job step by step, and check what they hold afterwards.

// eventually waits until a condition holds, and makes no progress itself.
func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	began := time.Now()
	for tries := 1; !condition(); tries++ {
		runtime.Gosched()
		if tries%256 == 0 {
			time.Sleep(20 * time.Microsecond)
			if time.Since(began) > hangLimit {
				t.Fatalf("still waiting for %s", what)
			}
		}
	}
}

// until has all ranks make progress until a condition holds.
func (j *job) until(what string, condition func() bool) {
	j.t.Helper()
	eventually(j.t, what, func() bool {
		for _, e := range j.endpoints {
			if condition() {
				return true
			}
			e.Progress()
		}
		return condition()
	})
}

// step makes one pass of a rank, after waiting for its device if that is all there is to do.
func (j *job) step(e *Endpoint) (result Result) {
	eventually(j.t, "the device", func() bool {
		result = e.Progress()
		return result != Copying
	})
	return result
}

// run lets the receiver and the sender take turns for some steps, and reports whether both requests are done.
func (j *job) run(steps int, s, r *Request) bool {
	for step := 0; step < steps && (!s.Done() || !r.Done()); step++ {
		j.step([]*Endpoint{j.to, j.from}[step%2])
	}
	return s.Done() && r.Done()
}

// settle has all ranks read all their links, until nothing moves any more.
func (j *job) settle() {
	for quiet := 0; quiet < 3; quiet++ {
		for _, e := range j.endpoints {
			e.DrainAll()
			if j.step(e) >= Moved {
				quiet = 0
			}
		}
	}
}

// pauseProgressGoroutines leaves all passes to the test, so that their number does not depend on the scheduler.
func (j *job) pauseProgressGoroutines() (resume func()) {
	setPolling := func(polling bool) {
		for _, e := range j.endpoints {
			e.waiters.polling.Store(polling)
		}
	}
	setPolling(true)
	return func() { setPolling(false) }
}

// untilAnswering has all ranks make progress until a receive is whole, and its answer has not been written.
func (j *job) untilAnswering(r *Request) {
	j.until("the message", func() bool { return locked(j.to, func() bool { return r.stage == answering }) })
}

// await has all ranks make progress until some requests are done.
func (j *job) await(requests ...*Request) {
	j.t.Helper()
	for _, r := range requests {
		j.until("a request", r.Done)
	}
}

// finish awaits some requests, whose errors must match want.
func (j *job) finish(want error, requests ...*Request) {
	j.t.Helper()
	j.await(requests...)
	for i, r := range requests {
		if !errors.Is(r.Err, want) {
			j.t.Fatalf("request %d ended with %v, want %v", i, r.Err, want)
		}
	}
}

// checkUsable sends a message in the present context, which must arrive whole.
func (j *job) checkUsable() {
	j.t.Helper()
	const tag = 1 << 20
	for _, size := range []int{short, maxEager + 1} {
		dst := space(size)
		j.finish(nil, j.send(tag, source(size)), j.recv(tag, dst))
		if !j.holds(dst, content) {
			j.t.Errorf("a later message of %d bytes is damaged", size)
		}
	}
}

// locked returns the result of f, which it calls under an endpoint's lock.
func locked[T any](e *Endpoint, f func() T) T {
	e.lock()
	defer e.mu.Unlock()
	return f()
}

// checkReleased checks that no rank holds anything for a request.
func (j *job) checkReleased() {
	j.t.Helper()
	for rank, e := range j.endpoints {
		leases := e.Counts().Leases
		held := locked(e, func() map[string]int {
			held := map[string]int{
				"leases": leases, "slots": e.slots[inbound].used + e.slots[outbound].used + e.slots[copies].used, "tasks": int(e.tasks.Load()),
				"wildcard requests": e.wildcards, "detached requests": e.background.detached,
			}
			for _, p := range e.known {
				held["requests"] += p.requests
				held["rendezvous"] += p.sends.Len() + p.receives.Len()
			}
			return held
		})
		for what, count := range held {
			if count != 0 {
				j.t.Errorf("rank %d still has %d %s", rank, count, what)
			}
		}
	}
}

// holdTasks keeps a rank from running the tasks of its device until the result is called.
func (j *job) holdTasks(e *Endpoint) (resume func()) {
	e.runner.Lock()
	held := true
	resume = func() {
		if held {
			held = false
			e.runner.Unlock()
		}
	}
	j.t.Cleanup(resume)
	return resume
}

// underWay is a message that has been sent and received for some steps.
type underWay struct {
	*job
	src, dst offload.View
	s, r     *Request
}

// atEveryStep calls interrupt after each number of steps of a message on each route, every time in a new
// context. Afterwards the ranks must hold nothing.
func atEveryStep(t *testing.T, interrupt func(underWay)) {
	for _, route := range routes {
		t.Run(route.String(), func(t *testing.T) {
			j := newPair(t, route.where)
			src, dst := j.buffer(route.src, content[:route.size]), j.buffer(route.dst, blank[:route.size])
			for steps, ended := 0, false; !ended; steps++ {
				j.useContext(uint64(steps))
				j.write(src, content)
				j.write(dst, blank)
				s, r := j.send(0, src), j.recv(0, dst)
				ended = j.run(steps, s, r)
				interrupt(underWay{j, src, dst, s, r})
				j.checkReleased()
				if t.Failed() || steps == 200 {
					t.Fatalf("that was after %d steps", steps)
				}
			}
		})
	}
}
