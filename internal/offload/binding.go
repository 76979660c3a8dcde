package offload

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// BindingOwner is the bound plan that a Binding works for. Its methods are called from any goroutine.
type BindingOwner interface {
	BoundPlan
	// Fail breaks the plan's communicator, and calls Abort.
	Fail(err error)
	// StreamFailed is Fail for a stream that has failed before it came to a run.
	StreamFailed(err error)
	// Queued is called for each run that is queued, also by the launch of a graph.
	Queued()
	// Alive reports whether a rank's process may still exist.
	Alive(rank int) bool
}

// BindingParts is what a Binding is made from, and then owns. Its ranks are those that have operands.
type BindingParts struct {
	Rank, Ranks int
	// Meets says that all ranks are on one GPU, and have the same kernels. Otherwise a rank's kernels wait for the
	// ranks in Served, and the rank waits for the kernels of those in Servers.
	Meets           bool
	Served, Servers []int
	Kernels         Recording

	Dst, Src View // the plan's own
	// The kernels use these in place of Dst and Src, unless they are empty. They may be the same.
	DstScratch, SrcScratch View

	Words      View // BindingWordsSize zeroed bytes of pinned memory, which all ranks share
	UnmapWords func()
	State      View   // of the rank's guard
	Loans      []Loan // of the other ranks' operands
	StateLoan  Loan   // of the first rank's State, which all use if they meet
}

// Release frees the parts, which no queued work uses.
func (p *BindingParts) Release() {
	p.returnLoans()
	p.StateLoan.Return()
	for _, v := range [...]View{p.DstScratch, p.SrcScratch, p.State, p.Words} {
		_ = Free(v) // it may be another of them, or its device may have closed
	}
	if p.Words.size > 0 {
		_ = poll(context.Background(), condition(p.Words.owner.released.Load)) // cannot fail
	}
	if p.UnmapWords != nil {
		p.UnmapWords()
	}
}

func (p *BindingParts) returnLoans() {
	for i := range p.Loans {
		p.Loans[i].Return()
	}
}

// Binding is one rank's part in a collective among neighbours that is device work alone. A run launches kernels
// that were recorded beforehand, and sets and awaits words. It is safe for concurrent use.
type Binding struct {
	parts  *BindingParts
	device *Device
	owner  BindingOwner
	words  bindingWords
	mapped guard.Guard // the words

	queuing sync.Mutex // held while a run is queued; guards these
	ops     []driver.FlagOp
	orders  *Stream // that is ordered after the latest run
	own     *Stream // for runs that the host waits for; nil until the first

	latest atomic.Uint64 // the Run that was queued last
	over   atomic.Uint64 // a ticket up to which the runs are known to be over, for when the words have been freed

	bindingState
}

// Run names one run of a Binding, or one launch of a graph that has some: its ticket, and in the lowest bit whether
// its stream stores that to the settled word at its end. Otherwise the guard's words tell when it is over.
type Run uint64

// Ticket counts from 1.
func (r Run) Ticket() uint64 { return uint64(r >> 1) }

func (r Run) settles() bool { return r&1 != 0 }

// PrepareBinding loads what d needs before it can hold a stream, and gives the parts a State for up to so many ranks.
// d has Guards and Flags.
func (d *Device) PrepareBinding(p *BindingParts, ranks int) (err error) {
	s, err := d.AcquireStream()
	if err != nil {
		return err
	}
	if p.State, err = d.alloc(driver.DeviceMemory, driver.GuardStateSize(ranks)); err == nil {
		p.State.owner.isGuardState = true
		err = cmp.Or(d.loadBeforeHold(), s.Fill(p.State, []byte{0}))
	}
	return cmp.Or(err, s.Release())
}

// NewBinding returns the binding of complete parts.
func (d *Device) NewBinding(p *BindingParts, owner BindingOwner) *Binding {
	b := &Binding{parts: p, device: d, owner: owner, words: newBindingWords(p)}
	b.closed = make(chan struct{})
	d.changeBindings(func(all []*Binding) []*Binding { return append(all, b) })
	return b
}

func (d *Device) changeBindings(change func([]*Binding) []*Binding) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all []*Binding
	if old := d.bindings.Load(); old != nil {
		all = slices.Clone(*old)
	}
	all = change(all)
	d.bindings.Store(&all)
}

// Device returns the device whose streams can run the binding.
func (b *Binding) Device() *Device { return b.device }

// Enqueue queues a run on a stream of the binding's device, or records it in a graph.
func (b *Binding) Enqueue(s *Stream) error {
	_, err := b.queue(s, true)
	return err
}

// Start queues a run for which the caller will Wait.
func (b *Binding) Start() (_ Run, err error) {
	b.queuing.Lock()
	if b.own == nil {
		b.own, err = b.device.NewPrivateStream()
	}
	s := b.own
	b.queuing.Unlock()
	if err != nil {
		return 0, err
	}
	return b.queue(s, false)
}

// queue queues a run. Unless holds is set, later work on the stream need not wait for it.
func (b *Binding) queue(s *Stream, holds bool) (run Run, err error) {
	p := b.parts
	o, err := s.Begin(p.Dst, p.Src)
	if err != nil {
		return 0, err
	}
	defer o.End()
	b.queuing.Lock()
	defer b.queuing.Unlock()
	if err := b.checkLaunch(); err != nil {
		return 0, err
	}
	if s.capture != 0 {
		if err := b.addCapture(s); err != nil {
			return 0, err
		}
		return 0, s.failOn(b.queueWork(s, 0, true))
	}
	settles := !p.Meets || p.DstScratch.size > 0
	holds = holds || settles
	if run, err = b.beginRun(s, nil, settles); err == nil {
		err = b.queueWork(s, run.Ticket(), holds)
	}
	if err == nil && settles {
		err = b.settle(s, run)
	}
	if !holds {
		b.orders = nil
	}
	if err != nil {
		s.failFrom(s.queued.Load(), err)
	}
	b.owner.Queued()
	return run, err
}

// beginRun gives a run its ticket, and has s wait for the previous one. g is nil unless it is being launched.
func (b *Binding) beginRun(s *Stream, g *Graph, settles bool) (Run, error) {
	previous := Run(b.latest.Load())
	run := Run(previous.Ticket()+1) << 1
	if settles {
		run |= 1
	}
	b.device.held.mu.RLock()
	b.latest.Store(uint64(run))
	b.device.held.mu.RUnlock()
	s.lastHold = s.queued.Load()
	b.addUser(s, g, run)
	ordered := b.orders == s || b.isOver(previous)
	b.orders = s
	if ordered {
		return run, nil
	}
	return run, s.drv.Flags(b.words.appendAwaitOver(b.ops[:0], previous))
}

// queueWork queues the work of a run, whose ticket is 0 in a graph.
func (b *Binding) queueWork(s *Stream, ticket uint64, holds bool) (err error) {
	p, w := b.parts, &b.words
	then := func(ops []driver.FlagOp) {
		if err == nil && len(ops) > 0 {
			err = s.drv.Flags(ops)
		}
	}
	if p.SrcScratch.size > 0 {
		err = s.deviceCopy(p.SrcScratch, p.Src)
	}
	then(w.opening)
	g := w.guard
	if p.Meets {
		g.Ticket = ticket
	}
	if err == nil {
		err = p.Kernels.queue(&s.streamCore, g)
	}
	switch {
	case !p.Meets || ticket == 0:
		then(w.closing)
	case holds:
		b.ops = append(b.ops[:0], driver.FlagOp{Kind: driver.AwaitFlag, Flag: w.addr(&w.mine.Finished), Value: ticket})
		then(b.ops)
	}
	if err == nil && p.DstScratch.size > 0 {
		err = s.deviceCopy(p.Dst, p.DstScratch)
	}
	return err
}

func (b *Binding) settle(s *Stream, run Run) error {
	b.ops = append(b.ops[:0], driver.FlagOp{Kind: driver.StoreFlag, Flag: b.words.addr(b.words.settled), Value: run.Ticket()})
	return s.drv.Flags(b.ops)
}

// isOver reports whether a run has ended, or has been released after a failure.
func (b *Binding) isOver(run Run) bool {
	if b.over.Load() >= run.Ticket() || !b.mapped.Acquire() {
		return true
	}
	defer b.mapped.Release()
	if !b.words.isOver(run) {
		return false
	}
	raise(&b.over, run.Ticket())
	return true
}

// Pending reports whether a run has been queued, or a replay has begun, that has not ended.
func (b *Binding) Pending() bool {
	if !b.mapped.Acquire() {
		return false
	}
	defer b.mapped.Release()
	return !b.isOver(Run(b.latest.Load())) || b.isForeign.Load() && b.words.inRun() && !b.released.Load()
}

// Wait waits for a run that Start has queued. If ctx ends first, that fails the plan.
func (b *Binding) Wait(ctx context.Context, run Run) error {
	for w := (backoff.Waiter{}); !b.isOver(run); {
		if !w.Pause() {
			continue
		}
		if b.cause.Load() == nil {
			if err := cmp.Or(ctx.Err(), b.ownFailure()); err != nil {
				b.owner.Fail(err)
			}
		}
		w.Sleep()
	}
	hostOrder.Load()
	if b.released.Load() && run.Ticket() > b.succeeded.Load() {
		return *b.cause.Load()
	}
	return nil
}

// ownFailure returns the failure of the device, which sets no word then.
func (b *Binding) ownFailure() error {
	if !b.own.guard.Acquire() {
		return nil
	}
	defer b.own.guard.Release()
	_, _, err := b.own.isIdle()
	return err
}
