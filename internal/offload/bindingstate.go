package offload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// abortLag is the AbortLag of ranks that meet. It is ten short runs, so few of those read the abort word.
	abortLag = 100 * time.Microsecond
	// abortDelay is how long the host allows for that, by a clock that is not the device's.
	abortDelay = 2 * abortLag
	// abortGrace is how long a kernel that has just missed the abort may take to say that it works. That covers
	// the time slices of several processes.
	abortGrace = 20 * time.Millisecond
	// busyWait bounds the wait for such a kernel, whose device may have failed.
	busyWait = 500 * time.Millisecond
	// After an abort, the words are checked at intervals that grow to releaseEvery.
	releaseEvery = 10 * time.Millisecond
)

var errBindingClosed = errors.New("the plan is closed")

// bindingState is who uses a Binding, and how it has ended.
type bindingState struct {
	cause     atomic.Pointer[error] // why it has been aborted
	released  atomic.Bool           // its streams have been failed, and its waits are being ended
	stored    atomic.Bool           // the words say so
	succeeded atomic.Uint64         // the last ticket before that
	isForeign atomic.Bool           // another library has captured it
	closed    chan struct{}

	mu      sync.Mutex
	users   []bindingUser
	sites   captureSites
	foreign []*Stream // on which other libraries have captured it
	refusal error     // why it takes no more runs
}

// bindingUser is a stream, and its latest run, which may be the launch of a graph.
type bindingUser struct {
	stream *Stream
	graph  *Graph
	run    Run
}

func (b *Binding) isClosed() bool {
	select {
	case <-b.closed:
		return true
	default:
		return false
	}
}

// checkLaunch returns an error if the binding takes no more runs.
func (b *Binding) checkLaunch() error {
	if cause := b.cause.Load(); cause != nil {
		return *cause
	}
	b.mu.Lock()
	refusal := b.refusal
	b.mu.Unlock()
	if refusal != nil && !errors.Is(refusal, errBindingClosed) {
		b.owner.Fail(refusal)
	}
	return refusal
}

// addUser notes a run that is being queued on s.
func (b *Binding) addUser(s *Stream, g *Graph, run Run) {
	_ = b.parts.Words.owner.usedBy(s) // the words are freed only when no run can be queued
	b.mu.Lock()
	b.users = slices.DeleteFunc(b.users, func(u bindingUser) bool { return u.stream == s && u.graph == g || b.isOver(u.run) })
	b.users = append(b.users, bindingUser{s, g, run})
	b.mu.Unlock()
	if err := s.failed(); err != nil { // since it began the operation
		b.failAfterStream(err)
		awaitSpread()
	}
	if b.released.Load() {
		s.failFrom(s.queued.Load(), *b.cause.Load())
	}
}

func (b *Binding) addCapture(s *Stream) error {
	b.mu.Lock()
	first, err := b.sites.add(s)
	b.mu.Unlock()
	if err != nil || b.device.withGraph(s.capture, func(g *Graph) { b.addToGraph(g, s.capture, first) }) {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isForeign.Store(true)
	if !slices.Contains(b.foreign, s) {
		b.foreign = append(b.foreign, s)
	}
	return nil
}

func (b *Binding) addToGraph(g *Graph, capture uint64, first bool) {
	if first {
		g.addPart(&boundPart{Binding: b, capture: capture})
	}
	for _, part := range g.parts {
		if p, ok := part.(*boundPart); ok && p.Binding == b {
			p.runs++
		}
	}
}

// boundPart is a Binding in a graph.
type boundPart struct {
	*Binding
	capture uint64
	runs    int // in each launch
}

func (p *boundPart) beforeLaunch(s *Stream, g *Graph) error {
	p.queuing.Lock() // until afterLaunch
	if err := p.checkLaunch(); err != nil {
		return err
	}
	for range p.runs {
		p.owner.Queued()
	}
	_, err := p.beginRun(s, g, true)
	return err
}

func (p *boundPart) afterLaunch(s *Stream) error {
	defer p.queuing.Unlock()
	if p.orders != s || p.isClosed() {
		return nil
	}
	return p.settle(s, Run(p.latest.Load()))
}

func (p *boundPart) lockOrder() uint64 { return uint64(p.parts.Words.Addr()) }

func (p *boundPart) endGraph() {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.sites, p.capture)
}

// affected returns the streams that may have runs pending, and those whose status words their graphs may read.
func (b *Binding) affected() []*Stream {
	b.mu.Lock()
	defer b.mu.Unlock()
	streams := slices.Clone(b.foreign)
	for _, u := range b.users {
		if b.isOver(u.run) {
			continue
		}
		streams = append(streams, u.stream)
		if u.graph != nil {
			streams = append(streams, u.graph.streams...)
		}
	}
	return streams
}

// streamFailed fails the plan if s may have a run pending, which would give the other ranks wrong data.
func (b *Binding) streamFailed(s *Stream, err error) {
	if b.cause.Load() == nil && slices.Contains(b.affected(), s) {
		b.failAfterStream(err)
	}
}

func (b *Binding) failAfterStream(err error) {
	b.owner.StreamFailed(err)
	b.Abort(err) // another goroutine may have failed the plan, and not yet have come to this
}

// Stuck reports whether a stream waits in the same run as at the previous call. If so, it appends the ranks that
// it waits for. One goroutine calls it.
func (b *Binding) Stuck(missing []int) (_ []int, stuck bool) {
	if !b.mapped.Acquire() {
		return missing, false
	}
	defer b.mapped.Release()
	if !b.words.stuck() {
		return missing, false
	}
	return b.words.appendMissing(missing), true
}

// Abort ends the binding on all ranks, without the driver. A stream of this rank that waits in a run, now or later,
// fails with the cause and is released.
func (b *Binding) Abort(cause error) {
	spread.underWay.Add(1)
	defer spread.underWay.Add(-1)
	if !b.mapped.Acquire() {
		return
	}
	if !b.cause.CompareAndSwap(nil, &cause) {
		b.mapped.Release()
		return
	}
	b.words.abort()
	raise(&spread.abortedAt, uint64(backoff.Now()))
	go func() {
		defer b.mapped.Release()
		b.awaitKernels()
		b.keepReleasing()
	}()
}

// Aborted reports whether any rank has called Abort.
func (b *Binding) Aborted() bool {
	if !b.mapped.Acquire() {
		return false
	}
	defer b.mapped.Release()
	return b.words.mine.Abort.Load() != 0
}

// awaitKernels returns when no kernel works on the operands.
func (b *Binding) awaitKernels() {
	time.Sleep(abortGrace)
	deadline := backoff.Now() + busyWait
	for rank := range b.words.all {
		for b.words.all[rank].Busy.Load() != 0 && b.owner.Alive(rank) && backoff.Now() < deadline {
			time.Sleep(time.Millisecond)
		}
	}
}

// keepReleasing lasts until the binding's memory is about to be freed. It fails the streams only once one is held,
// so that no kernel sees its status word change.
func (b *Binding) keepReleasing() {
	wake := b.closed
	for pause := releaseEvery / 128; !b.mapped.Closed(); pause = min(2*pause, releaseEvery) {
		if !b.released.Load() && (b.words.inRun() || b.isClosed() || b.allFailed()) {
			b.succeeded.Store(b.words.lastOver())
			b.failStreams()
			b.released.Store(true)
			b.failStreams() // those of runs that have been queued meanwhile
			go b.returnLoans()
		}
		if b.released.Load() {
			awaitSpread()
			b.words.release()
			b.stored.Store(true)
		}
		select {
		case <-wake:
			wake = nil
		case <-time.After(pause):
		}
	}
}

// allFailed reports whether no stream that needs the binding is still to fail.
func (b *Binding) allFailed() bool {
	return !slices.ContainsFunc(b.affected(), func(s *Stream) bool { return s.failed() == nil })
}

func (b *Binding) failStreams() {
	for _, s := range b.affected() {
		if !s.dependents.hasFailed() { // or else it knows better which operations have not
			s.failFrom(s.synced.Load()+1, *b.cause.Load())
		}
	}
}

// Retire is called when a rank has closed its plan after its last run. If this rank's kernels wait for that one,
// they will never work again. Unless a run is pending, Retire then unmaps the other ranks' memory, and reports
// true. Later runs fail with the cause.
func (b *Binding) Retire(rank int, cause error) bool {
	if p := b.parts; !p.Meets && !slices.Contains(p.Served, rank) {
		return false
	}
	if !b.queuing.TryLock() {
		return false
	}
	defer b.queuing.Unlock()
	if b.Pending() {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refusal == nil {
		b.refusal = cause
	}
	go b.returnLoans()
	return true
}

// returnLoans is called when no kernel will work again. Those that are queued still arrive at the guard's state,
// and so may another library's graph.
func (b *Binding) returnLoans() {
	p := b.parts
	b.mu.Lock()
	p.returnLoans()
	b.mu.Unlock()
	b.awaitQueuing()
	p.Words.owner.awaitUsers()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.isForeign.Load() {
		p.StateLoan.Return()
	}
}

// awaitQueuing waits for a run that was being queued when the binding began to refuse them.
func (b *Binding) awaitQueuing() {
	b.queuing.Lock()
	b.queuing.Unlock() //nolint:staticcheck // a barrier: there is nothing to protect
}

// Refuse makes later runs an error, and reports whether Drain has anything to wait for.
func (b *Binding) Refuse() (pending bool) {
	b.mu.Lock()
	b.refusal = errBindingClosed
	b.mu.Unlock()
	if b.isForeign.Load() || !b.queuing.TryLock() {
		return true
	}
	defer b.queuing.Unlock()
	return b.Pending()
}

// Drain follows Refuse. It waits for the runs that are pending, and for the streams on which other libraries have
// captured the binding.
func (b *Binding) Drain() {
	b.awaitQueuing()
	b.mu.Lock()
	foreign := slices.Clone(b.foreign)
	b.mu.Unlock()
	for _, s := range foreign {
		s.waitIdle()
	}
	_ = poll(context.Background(), condition(func() bool { return !b.Pending() })) // cannot fail
}

// Close releases the binding once its streams are done with it, and does not wait for that. It is called once. The
// caller has drained or aborted it, unless only another library's replays can be left, which are aborted.
//
// The caller may then free the words' pages, after which the device no longer sees what the host stores.
func (b *Binding) Close() {
	b.Refuse()
	close(b.closed)
	if b.cause.Load() != nil {
		_ = poll(context.Background(), condition(b.stored.Load)) // cannot fail
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		b.Drain()
		b.parts.Words.owner.awaitUsers()
	}()
	go func() {
		for tick := time.Tick(releaseEvery); ; {
			select {
			case <-drained:
				b.release()
				return
			case <-tick:
				b.endWaits()
			}
		}
	}()
}

// endWaits lets the streams of a closed binding go on. One may not yet have seen that its last run is over, in
// words that have since been cleared.
func (b *Binding) endWaits() {
	switch {
	case !b.isForeign.Load() && b.cause.Load() == nil && !b.Pending():
		b.words.release()
	case b.words.inRun():
		b.Abort(errBindingClosed)
	}
}

func (b *Binding) release() {
	b.mapped.Close()
	b.mapped.Wait()
	if b.own != nil {
		_ = b.own.close() // the failure of a run has been reported
	}
	b.mu.Lock()
	b.parts.returnLoans()
	b.parts.StateLoan.Return()
	b.mu.Unlock()
	b.parts.Release()
	b.device.changeBindings(func(all []*Binding) []*Binding {
		return slices.DeleteFunc(all, func(other *Binding) bool { return other == b })
	})
}
