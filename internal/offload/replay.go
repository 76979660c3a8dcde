package offload

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/fifo"
)

// ReplayedFunc is a host function that graphs replay.
type ReplayedFunc interface {
	// Call is that of a HostFunc, for the call with a number.
	Call(number uint64, r *Relay, streamFailure error) error
	// Usable returns an error if the function cannot run any more.
	Usable() error
	// NextNumber returns the number of a new call.
	NextNumber() uint64
	// If there is a staging that is not guarded, Open is called before the device copies any of it. Close is called after all of it, if
	// Call has succeeded.
	Open(number uint64)
	Close()
}

// Replayed is a host function with its staging, and the captures that have recorded it. It is safe for
// concurrent use.
type Replayed struct {
	Func    ReplayedFunc
	Staging *Staging // may be nil

	mu      sync.Mutex
	sites   captureSites
	replays map[uint64]*replay // by capture
	foreign atomic.Bool
}

// replay is a host function in one graph. Its relay has words and slabs of its own. Each run counts its steps from
// zero, so that the graph has only constants: the host clears reached, and the graph clears completed.
//
// Invariant: completed is the lower half of a flag. The upper half is zero until a run fails, and then ends every
// hold, of that run and of all that are queued.
type replay struct {
	of         *Replayed
	capture    uint64
	memory     View // the words, those of the guard, and then the slabs
	guardState View // empty unless the staging is guarded
	relay      Relay
	foreign    bool   // another library launches the graph
	runs       int    // in each launch
	holds      uint32 // in each run: the relay's steps, and if it opens, one before them and one after

	serving atomic.Bool
	served  Relay  // of the run that is being served
	start   func() // serve, bound once so that starting it allocates nothing

	mu       sync.Mutex
	launched fifo.Queue[launchedRun]
	failure  atomic.Pointer[error] // set under mu
}

type launchedRun struct {
	use
	number uint64
	graph  *Graph // nil if another library has launched it
}

func (run launchedRun) fail(err error) {
	run.stream.failFrom(run.seq, err)
	if run.graph == nil {
		return
	}
	for _, s := range run.graph.streams {
		s.fail(err)
	}
}

// Foreign reports whether another library has captured the function. Its replays take their numbers when they
// begin, so a call that may be queued behind one must do so too.
func (f *Replayed) Foreign() bool { return f.foreign.Load() }

// Opens reports whether the function's Open and Close are called.
func (f *Replayed) Opens() bool { return f.Staging != nil && !f.Staging.guarded }

// Replay records a host function in the graph that is being captured.
func (o *Operation) Replay(f *Replayed) error {
	s := o.stream()
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.replays[s.capture]
	if r == nil {
		var err error
		if r, err = f.newReplay(s); err != nil {
			return err
		}
	}
	if _, err := f.sites.add(s); err != nil {
		return err
	}
	relay := r.relay
	relay.stream = s // the capture may have several
	r.runs++
	reached, completed := relay.reached.addr, relay.completed.addr
	hold := func(number uint32) error {
		return s.drv.Flags([]driver.FlagOp{{Kind: driver.AwaitFlag, Flag: completed, Value: uint64(number)}})
	}
	holdIfStaged := func(number uint32) error {
		if !f.Opens() {
			return nil
		}
		return cmp.Or(s.drv.Signal(reached, number), hold(number))
	}
	if r.guardState.size > 0 {
		if err := s.failOn(s.drv.Fill(r.guardState.Addr(), 0, 1, r.guardState.size)); err != nil {
			return err
		}
	}
	return s.failOn(cmp.Or(holdIfStaged(1), relay.queue(hold), holdIfStaged(r.holds), s.drv.Signal(completed, 0)))
}

func (f *Replayed) newReplay(s *Stream) (*replay, error) {
	d, staging := s.device, cmp.Or(f.Staging, noStaging)
	if err := cmp.Or(d.Require(driver.Flags), d.loadBeforeHold()); err != nil {
		return nil, err
	}
	const slabsAt = 2 * guardWordsAt
	memory, err := d.alloc(driver.PinnedMemory, slabsAt+staging.slabBytes())
	if err != nil {
		return nil, err
	}
	var guardState View
	if staging.guarded {
		if guardState, err = d.alloc(driver.DeviceMemory, driver.GuardStateSize(1)); err != nil {
			go func() { _ = Free(memory) }() // that waits for held streams, and err comes first
			return nil, err
		}
	}
	d.counters.staging.Add(int64(memory.size))
	clear(memory.Bytes()[:slabsAt])
	r := &replay{of: f, capture: s.capture, memory: memory, guardState: guardState, relay: Relay{
		Staging: staging, slabs: memory.Range(slabsAt, staging.slabBytes()), stream: s, steps: staging.relaySteps(),
		reached: d.streamWordAt(memory, 0), completed: d.streamWordAt(memory, wordGap),
	}}
	r.relay.useGuard(memory.Range(guardWordsAt, driver.GuardLine), guardState)
	r.holds = uint32(r.relay.steps)
	if f.Opens() {
		r.holds, r.relay.firstMark, r.relay.firstHold = r.holds+2, 1, 1
	}
	r.start, r.foreign = r.serve, !d.withGraph(s.capture, func(g *Graph) { g.addPart(r) })
	if r.foreign {
		f.foreign.Store(true)
	}
	if f.replays == nil {
		f.replays = map[uint64]*replay{}
	}
	f.replays[s.capture] = r
	d.replays.add(r)
	return r, nil
}

// Close waits for the streams that other libraries have captured the function on, and releases what their graphs
// need. The engine's own graphs do that when they close.
func (f *Replayed) Close() {
	f.mu.Lock()
	var foreign []*replay
	for _, r := range f.replays {
		if r.foreign {
			foreign = append(foreign, r)
		}
	}
	f.mu.Unlock()
	for _, r := range foreign {
		r.relay.stream.waitIdle()
		r.endGraph()
	}
}

func (r *replay) lockOrder() uint64 { return 0 }

func (r *replay) checkLaunch() error { return r.of.Func.Usable() }

func (r *replay) beforeLaunch(s *Stream, g *Graph) error {
	d := s.device
	r.mu.Lock()
	defer r.mu.Unlock()
	if failure := r.failure.Load(); failure != nil {
		return *failure
	}
	for range r.runs {
		d.held.add(&d.held.calls)
		r.launched.Push(launchedRun{use{s, s.queued.Load()}, r.of.Func.NextNumber(), g})
	}
	d.replays.hurry()
	return nil
}

func (r *replay) afterLaunch(*Stream) error { return nil }

func (r *replay) endGraph() {
	d := r.memory.Device()
	if !d.replays.remove(r) {
		return
	}
	_ = poll(context.Background(), condition(func() bool { return r.serving.CompareAndSwap(false, true) })) // cannot fail
	// The device has not reached the runs that are left, and never will.
	r.failLaunched(errors.New("its graph was closed"))
	r.of.mu.Lock()
	delete(r.of.replays, r.capture)
	delete(r.of.sites, r.capture)
	r.of.mu.Unlock()
	d.counters.staging.Add(-int64(r.memory.size))
	_ = errors.Join(Free(r.memory), Free(r.guardState)) // a device that cannot free has failed, and says so to its users
}

// failLaunched fails the runs that have been launched and not served, and takes no more.
func (r *replay) failLaunched(err error) {
	r.mu.Lock()
	r.failure.CompareAndSwap(nil, &err)
	r.mu.Unlock()
	for run, ok := r.nextRun(); ok; run, ok = r.nextRun() {
		run.fail(err)
		_ = r.of.Func.Call(run.number, &r.relay, run.stream.failed()) // it returns that failure
		r.memory.Device().held.calls.Add(-1)
	}
}

func (r *replay) nextRun() (launchedRun, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.launched.Pop()
}

// serve carries out one run, whose first step the device has reached.
func (r *replay) serve() {
	d, relay := r.memory.Device(), &r.served
	*relay = r.relay
	run, launched := r.nextRun()
	if !launched {
		d.held.calls.Add(1) // the stream is held already, so there is nothing to keep out
		run = launchedRun{use{relay.stream, relay.stream.queued.Load()}, r.of.Func.NextNumber(), nil}
	}
	relay.stream = run.stream
	f, stages := r.of.Func, r.of.Opens()
	hostOrder.Add(1)
	if stages {
		f.Open(run.number)
		relay.Release(0)
	}
	if err := f.Call(run.number, relay, run.stream.failed()); err != nil {
		relay.abort.Store(1)
		run.fail(err)
		r.failLaunched(err)
		awaitSpread()
		d.held.calls.Add(-1)
		hostOrder.Add(1)
		upperHalf((*atomic.Uint64)(r.memory.Range(wordGap, 8).host)).Store(releasedHalf)
		r.serving.Store(false)
		return
	}
	relay.empty(relay.steps)
	hostOrder.Add(1)
	relay.completed.store(r.holds - 1)
	_ = poll(context.Background(), (*replayEnd)(r)) // cannot fail
	if stages {
		f.Close()
	}
	relay.reached.store(0)
	d.held.calls.Add(-1)
	hostOrder.Add(1)
	relay.completed.store(r.holds)
	r.serving.Store(false)
	d.replays.hurry()
}

// replayEnd is done when the device has come to the last hold of a run, or the replay has been given up.
type replayEnd replay

func (r *replayEnd) Done() (bool, error) {
	return r.relay.reached.signalled() == r.holds || !r.memory.Device().replays.has((*replay)(r)), nil
}

// replays is the set of a device's host functions in graphs. While there are any, a goroutine watches their words,
// since nothing else tells of another library's launches.
type replays struct {
	mu      sync.Mutex
	all     []*replay
	polling bool
	wake    chan struct{}
}

func (p *replays) add(r *replay) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all = append(p.all, r)
	if p.wake == nil {
		p.wake = make(chan struct{}, 1)
	}
	if !p.polling {
		p.polling = true
		go p.poll()
	}
}

func (p *replays) has(r *replay) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.all, r)
}

// remove reports whether r was in the set. Its words are not read again.
func (p *replays) remove(r *replay) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	before := len(p.all)
	p.all = slices.DeleteFunc(p.all, func(other *replay) bool { return other == r })
	p.hurry()
	return len(p.all) < before
}

func (p *replays) closeAll() {
	p.mu.Lock()
	all := slices.Clone(p.all)
	p.mu.Unlock()
	for _, r := range all {
		r.relay.stream.waitIdle()
		r.endGraph()
	}
}

// hurry has the goroutine poll at its full rate for a while.
func (p *replays) hurry() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *replays) poll() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for w := (backoff.Waiter{}); ; {
		started, more := p.startReached()
		switch {
		case !more:
			return
		case started:
			w.Reset()
			runtime.Gosched()
		case !w.Pause():
		case len(p.wake) == 0 && w.SleepTime() < time.Millisecond: // shorter than a timer can wait
			w.Sleep()
		default:
			timer.Reset(w.SleepTime())
			select {
			case <-p.wake:
				w.Reset()
			case <-timer.C:
			}
		}
	}
}

// startReached starts serving the runs that the device has reached, and reports whether there were any, and
// whether the goroutine is still needed.
func (p *replays) startReached() (started, more bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range p.all {
		if !r.serving.Load() && r.failure.Load() == nil && r.relay.reached.signalled() != 0 {
			r.serving.Store(true)
			started = true
			go r.start()
		}
	}
	p.polling = len(p.all) > 0
	return started, p.polling
}
