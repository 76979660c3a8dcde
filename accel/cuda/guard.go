package cuda

import "github.com/gompirun/gompi/internal/offload/driver"

// A kernelQueue implements driver.Kernels. Unless it is guarded, it has no state of its own.
//
// Guarded work that is one kernel with a guard of its own is one launch. Any other lies between the kernels
// guardEnter and guardLeave.
type kernelQueue struct {
	stream          *stream
	guard           driver.Guard
	kernels, queued int // of the guarded work
}

func (s *stream) Guarded(g driver.Guard, n int) driver.Kernels {
	s.guarded = kernelQueue{stream: s, guard: g, kernels: n}
	return &s.guarded
}

// begin starts the call that queues one of the kernels, and end finishes it.
func (k *kernelQueue) begin(hasGuard bool) streamCall { return k.beginIn(k.stream.call(), hasGuard) }

// beginIn is begin for a call that has been started.
func (k *kernelQueue) beginIn(c *call, hasGuard bool) streamCall {
	q := streamCall{stream: k.stream, call: c}
	switch {
	case k.kernels == 0:
	case k.kernels == 1 && hasGuard:
		q.guard = &k.guard
	default:
		if k.queued == 0 {
			q.startAlone(guardEnter, k.guard)
		}
		q.verdict = k.guard.State + driver.Addr(1+k.guard.Rank)*driver.GuardLine
	}
	return q
}

func (k *kernelQueue) end(q streamCall) error {
	if q.verdict != 0 {
		k.queued++
		if k.queued == k.kernels {
			q.startAlone(guardLeave, k.guard)
		}
	}
	return q.call.end()
}

// startAlone launches guardEnter or guardLeave.
func (q streamCall) startAlone(f form, g driver.Guard) {
	const twoWarps = 64
	c := q.call
	c.fold.guard = g
	q.start(q.stream.device.kernels.function(c, entry{form: f}), grid{rows: 1, blockThreads: twoWarps}, ref(&c.fold.guard))
}
