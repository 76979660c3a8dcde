package drivertest

import (
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// unblockAfter is how long a stream stays blocked if the test does not get as far as
	// unblocking it.
	unblockAfter = 20 * time.Second
	// shortWait is the limit for a stream that must be unblocked while the test is in a call that
	// may wait.
	shortWait = 20 * time.Millisecond
	// letEarlyWorkRun gives work that wrongly runs early the time to do so.
	letEarlyWorkRun = 2 * time.Millisecond
)

// A blocker blocks a stream until the host unblocks it.
//
// Meanwhile a call that synchronises the device would wait forever. So a test makes its
// allocations, streams and events first, and uses no fold other than double.
type blocker struct {
	fixture *fixture
	mem     driver.Allocation
	word    *atomic.Uint32
}

func (r *fixture) newBlocker() *blocker {
	r.Helper()
	b := r.alloc(driver.PinnedMemory, 4)
	g := &blocker{fixture: r, mem: b, word: hostWord(b, 0)}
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

// blockedWorkSize is the size of the work behind a blocker.
const blockedWorkSize = 64 << 10

// block blocks s for at most limit. Call it once, and defer its result.
func (g *blocker) block(s driver.Stream, limit time.Duration) (finish func()) {
	g.fixture.Helper()
	g.fixture.must(s.Await(g.mem.Addr, 1))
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

func (g *blocker) unblock() { g.fixture.store(g.mem, 0, 1) }

func (g *blocker) blocked() bool { return g.word.Load() == 0 }

// expectBlocked fails the test if done is true, which it can only be once the stream is unblocked.
func (r *fixture) expectBlocked(what string, done func() (bool, error)) {
	r.Helper()
	time.Sleep(letEarlyWorkRun)
	ok, err := done()
	r.must(err)
	if ok {
		r.Fatalf("%s is done, but should be held back", what)
	}
}
