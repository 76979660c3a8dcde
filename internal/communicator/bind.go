package communicator

import (
	"context"
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Bind gives a plan a communicator of its own, checks once that the ranks' calls match, and chooses its route.
func (p *Plan) Bind(ctx context.Context) error {
	var bad error
	if ctx == nil {
		bad = errNoContext
	}
	if err := p.ready(bad); err != nil {
		return err
	}
	p.binding.Lock()
	defer p.binding.Unlock()
	if p.bound.Load() != nil {
		return nil
	}
	c := p.comm
	if err := p.call.Hold(); err != nil {
		return p.ready(err)
	}
	defer p.call.Drop()
	own, err := c.split(ctx, coll.Bind, 0, 0, func(ctx context.Context, mine entry) ([]entry, uint64, error) {
		return c.allgatherAs(ctx, coll.Bind, mine)
	})
	if err != nil {
		return err
	}
	own.SetPolicy(c.policy)
	own.forPlan.Store(true)
	b := &boundPlan{parent: c, own: own, plan: &Plan{comm: own, call: p.call}}
	if err := b.bind(ctx); err != nil {
		cause := c.Fail(own.Fail(causeOf(err)))
		defer b.mapped.unmap()
		return errors.Join(c.CallError(coll.Bind.String(), cause), own.Close())
	}
	p.bound.Store(b)
	if p.closed.Load() {
		b.Close()
	}
	return nil
}

func (b *boundPlan) bind(ctx context.Context) error {
	c, args := b.own, &b.plan.call
	if err := c.acquire(ctx); err != nil {
		return err
	}
	defer c.release()
	if err := c.checkSignatures(ctx, args); err != nil {
		return err
	}
	if err := c.checkLengths(ctx, args); err != nil {
		return err
	}
	mapping := call.Call{Kind: coll.Bind}
	mapping.Signature = mapping.BareSignature()
	if err := c.beginTurn(ctx, c.nextSeq(&mapping), coll.Bind); err != nil {
		return err
	}
	bound, err := c.bindToDevices(ctx, *args)
	if err == nil {
		err = b.delegate(ctx)
	}
	c.endTurn()
	if err != nil {
		return err
	}
	c.checked.Store(true)
	c.watchdog.SetUnsynchronised()
	if bound != nil {
		b.useDevices(bound)
	} else {
		c.enqueuer.mu.Lock()
		b.replayed.Func, b.replayed.Staging = (*replayedPlan)(b), b.plan.stagingLocked()
		c.enqueuer.mu.Unlock()
	}
	args.Group.Acquire() // until end; Bind has a reference, so it succeeds
	c.serves.Store(b)
	offload.Attach(b, args.Dst, args.Src)
	return b.parent.plans.add(b)
}

// checkSignatures returns an error, on all ranks, unless all pass the same arguments.
func (c *Comm) checkSignatures(ctx context.Context, args *call.Call) error {
	all, _, err := c.allgatherAs(ctx, coll.Bind, *(*entry)(unsafe.Pointer(&args.Signature)))
	for member := range all {
		if theirs := (*call.Signature)(unsafe.Pointer(&all[member])); err == nil && *theirs != args.Signature {
			err = args.Mismatch(c.group.Rank, member, theirs)
		}
	}
	return err
}

// checkLengths is checkSignatures for the lengths of blocks, where only their senders and receivers know them.
func (c *Comm) checkLengths(ctx context.Context, args *call.Call) error {
	s, rank, size := args.Kind.Shape(), c.group.Rank, c.group.Size()
	if s.Lengths != coll.Private {
		return nil
	}
	lengths := make([]int64, size)
	for to := range lengths {
		_, count := args.SrcBlock(to)
		lengths[to] = int64(count)
	}
	v := offload.HostView(unsafe.Pointer(&lengths[0]), size*8)
	exchange := call.Call{Kind: coll.Alltoall, Dst: v, Src: v}
	var err error
	if exchange.Type, err = fold.TypeOf[int64](); err == nil {
		err = c.Run(ctx, &exchange)
	}
	first, end := s.Sources(rank, size, args.Root)
	for from := first; from < end && err == nil; from++ {
		if _, expected := args.DstBlock(from); expected != int(lengths[from]) {
			err = call.WrongLength(rank, expected, from, int(lengths[from]))
		}
	}
	if err != nil {
		return err
	}
	return c.Run(ctx, &call.Call{Kind: coll.Barrier})
}

// bindToDevices returns nil, on all ranks, if the host must take part in a call.
func (c *Comm) bindToDevices(ctx context.Context, args call.Call) (*intranode.Bound, error) {
	args.Seq = c.issued.Load()
	switch {
	case c.intranode != nil:
		return c.intranode.Bind(ctx, &args, c.policy)
	case c.group.Size() > 1 || !args.OnDevice():
		return nil, nil
	}
	d, parts := offload.DeviceFor(args.Src, args.Dst), &offload.BindingParts{Ranks: 1, Dst: args.Dst, Src: args.Src}
	ok, err := recordAlone(&args, d, c.policy, &parts.Kernels)
	if !ok || !d.Has(driver.Flags) {
		return nil, nil
	}
	parts.Meets = !parts.Kernels.Empty()
	if err == nil {
		err = d.PrepareBinding(parts, 1)
	}
	if err == nil {
		parts.Words, err = d.Alloc(driver.PinnedMemory, offload.BindingWordsSize(1))
	}
	if err != nil {
		go parts.Release() // that waits for held streams
		return nil, err
	}
	clear(parts.Words.Bytes())
	return &intranode.Bound{Path: intranode.OneGPU, Members: []int{0}, Device: d, Parts: parts}, nil
}
