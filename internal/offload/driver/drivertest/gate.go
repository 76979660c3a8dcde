package drivertest

import (
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// forced is how long a gate stays shut if the test does not get as far as opening it.
	forced = 20 * time.Second
	// briefly is for a gate that has to open while the test is in a call that may wait.
	briefly = 20 * time.Millisecond
	// settle gives work that wrongly runs early the time to do so.
	settle = 2 * time.Millisecond
)

// A gate holds a stream back until the host opens it.
//
// While it is shut, a call that synchronises the device would wait for ever. So a test
// makes its blocks, streams and events first, and uses no fold but double.
type gate struct {
	rig   *rig
	block driver.Block
	word  *atomic.Uint32
}

func (r *rig) newGate() *gate {
	r.Helper()
	b := r.alloc(driver.PinnedMemory, 4)
	g := &gate{rig: r, block: b, word: hostWord(b, 0)}
	g.word.Store(0)
	r.warmUp()
	return g
}

// warmUp does once what will be queued behind an Await. The first use of a kernel loads
// it, which may synchronise the device, and copies and fills may be kernels too.
func (r *rig) warmUp() {
	r.Helper()
	scratch := r.alloc(driver.DeviceMemory, 2*gatedSize)
	r.must(r.stream.Fill(scratch.Addr, 1, 1, gatedSize))
	r.must(r.stream.Copy(at(scratch, gatedSize), scratch.Addr, gatedSize))
	r.must(double(r.stream, scratch.Addr, scratch.Addr, gatedSize))
	r.sync()
}

// gatedSize is the size of the work behind a gate.
const gatedSize = 64 << 10

// hold shuts the gate on s for at most limit. Call it once, and defer its result.
func (g *gate) hold(s driver.Stream, limit time.Duration) (finish func()) {
	g.rig.Helper()
	g.rig.must(s.Await(g.block.Addr, 1))
	opened := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		g.open()
		close(opened)
	})
	return func() {
		if !timer.Stop() {
			<-opened
		}
		g.open()
	}
}

func (g *gate) open() { g.word.Store(1) }

func (g *gate) shut() bool { return g.word.Load() == 0 }

// expectHeld fails the test if done is true, which it can only be with the gate open.
func (r *rig) expectHeld(what string, done func() (bool, error)) {
	r.Helper()
	time.Sleep(settle)
	ok, err := done()
	r.must(err)
	if ok {
		r.Fatalf("%s is done, but should be held back", what)
	}
}
