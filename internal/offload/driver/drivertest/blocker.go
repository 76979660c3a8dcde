package drivertest

import (
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// unblockAfter is how long a gate stays shut if the test does not get as far as opening it.
	unblockAfter = 20 * time.Second
	// shortWait is for a gate that has to open while the test is in a call that may wait.
	shortWait = 20 * time.Millisecond
	// letEarlyWorkRun gives work that wrongly runs early the time to do so.
	letEarlyWorkRun = 2 * time.Millisecond
)

// A blocker holds a stream back until the host opens it.
//
// While it is shut, a call that synchronises the device would wait for ever. So a test
// makes its blocks, streams and events first, and uses no fold but double.
type blocker struct {
	rig  *fixture
	mem  driver.Allocation
	word *atomic.Uint32
}

func (r *fixture) newBlocker() *blocker {
	r.Helper()
	b := r.alloc(driver.PinnedMemory, 4)
	g := &blocker{rig: r, mem: b, word: hostWord(b, 0)}
	g.word.Store(0)
	r.warmUp()
	return g
}

// warmUp does once what will be queued behind an Await. The first use of a kernel loads
// it, which may synchronise the device, and copies and fills may be kernels too.
func (r *fixture) warmUp() {
	r.Helper()
	scratch := r.alloc(driver.DeviceMemory, 2*blockedWorkSize)
	r.must(r.stream.Fill(scratch.Addr, 1, 1, blockedWorkSize))
	r.must(r.stream.Copy(at(scratch, blockedWorkSize), scratch.Addr, blockedWorkSize))
	r.must(double(r.stream, scratch.Addr, scratch.Addr, blockedWorkSize))
	r.sync()
}

// blockedWorkSize is the size of the work behind a gate.
const blockedWorkSize = 64 << 10

// block shuts the gate on s for at most limit. Call it once, and defer its result.
func (g *blocker) block(s driver.Stream, limit time.Duration) (finish func()) {
	g.rig.Helper()
	g.rig.must(s.Await(g.mem.Addr, 1))
	opened := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		g.unblock()
		close(opened)
	})
	return func() {
		if !timer.Stop() {
			<-opened
		}
		g.unblock()
	}
}

func (g *blocker) unblock() { g.word.Store(1) }

func (g *blocker) blocked() bool { return g.word.Load() == 0 }

// expectBlocked fails the test if done is true, which it can only be with the gate open.
func (r *fixture) expectBlocked(what string, done func() (bool, error)) {
	r.Helper()
	time.Sleep(letEarlyWorkRun)
	ok, err := done()
	r.must(err)
	if ok {
		r.Fatalf("%s is done, but should be held back", what)
	}
}
