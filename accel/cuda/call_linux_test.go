//go:build amd64 || arm64

package cuda

import (
	"testing"

	"github.com/ebitengine/purego"
)

// fakeFunction stands in for a function of the driver until the test ends. It must not run beside a real call.
func fakeFunction(t *testing.T, s *symbol, f func() result) {
	addr := s.addr
	t.Cleanup(func() { s.addr = addr })
	s.addr = purego.NewCallback(f)
}

func TestAQueryPushesItsContextOnlyIfItHasTo(t *testing.T) {
	const context, ordinary = 0x100, 0x200
	var pushes, pops, exchanges int
	var refuses *symbol // without a context
	counting := func(s *symbol, calls *int, otherwise result) {
		fakeFunction(t, s, func() result {
			if refuses == s && pushes == pops {
				return invalidContext
			}
			*calls++
			return otherwise
		})
	}
	counting(cuCtxPushCurrent, &pushes, success)
	counting(cuCtxPopCurrent, &pops, success)
	counting(cuThreadExchangeStreamCaptureMode, &exchanges, success)
	fakeFunction(t, cuStreamQuery, func() result {
		if exchanges != 1 {
			t.Error("the query is not made in the relaxed capture mode")
		}
		if refuses == cuStreamQuery && pushes == 0 {
			return invalidContext
		}
		return notReady
	})
	for _, c := range []struct {
		name    string
		handle  uintptr
		refuses *symbol
		pushes  int
	}{
		{"an ordinary stream", ordinary, nil, 0},
		{"the legacy stream", streamLegacy, nil, 1},
		{"a driver that needs a context for the query", ordinary, cuStreamQuery, 1},
		{"one that needs it for the capture mode", ordinary, cuThreadExchangeStreamCaptureMode, 1},
	} {
		pushes, pops, exchanges, refuses = 0, 0, 0, c.refuses
		if done, err := query(context, cuStreamQuery, c.handle); done || err != nil {
			t.Errorf("%s: the query gives %v, %v", c.name, done, err)
		}
		if pushes != c.pushes || pops != c.pushes || exchanges != 2 {
			t.Errorf("%s: %d pushes, %d pops and %d exchanges, want %d, %[5]d and 2", c.name, pushes, pops, exchanges, c.pushes)
		}
	}
}
