package intranode

import (
	"context"
	"errors"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
)

// Bound is a rank's part in a collective that is device work alone.
type Bound struct {
	Path    Path
	Members []int // that have operands; they are the ranks of Parts
	// These are nil on a rank that has no operands, and so has nothing to do.
	Device *offload.Device
	Parts  *offload.BindingParts
}

var errNotResident = errors.New("an operand is not in the memory of one GPU, or the GPU may not run the operator")

// Bind prepares a call to be run by the GPUs alone, any number of times. It returns nil, on all ranks, if they cannot,
// and Run then carries out the call. It takes the words or the queue of the board, which therefore is of this call alone.
// An error has broken the communicator.
// Cost: at most four rounds.
func (r *Runner) Bind(ctx context.Context, c *call.Call, policy *offload.Policy) (*Bound, error) {
	r.bound = true
	if c.Type == nil || !r.fits(c) || !r.startsFit(c) {
		return nil, nil
	}
	b := &binder{Runner: r, call: *c, bound: Bound{Path: OneGPU, Parts: &offload.BindingParts{Dst: c.Dst, Src: c.Src}}}
	ok, err := b.bind(ctx, policy)
	if !ok && err == nil {
		err = r.bindQueue(ctx, c, policy)
	}
	switch {
	case err != nil:
		err = r.cfg.Comm.Fail(err)
	case ok && b.bound.Device == nil:
		b.bound.Parts = nil
		fallthrough
	case ok:
		return &b.bound, nil
	}
	go b.bound.Parts.Release() // that waits for held streams
	return nil, err
}

// binder is the state of a Bind.
type binder struct {
	*Runner
	call  call.Call // with the operands that kernels use
	bound Bound
	state offload.Ref
}

func (b *binder) bind(ctx context.Context, policy *offload.Policy) (ok bool, err error) {
	c := &b.call
	b.firstRound, b.mode, b.side = true, deviceMode, offload.HostSide
	costs := costmodel.Costs{Host: math.Inf(1)}
	if c.Src.Size()+c.Dst.Size() > 0 {
		if err := b.prepare(policy); err != nil {
			b.logFallback(err)
			costs = costmodel.Costs{Device: math.Inf(1)}
		}
	}
	propose(b.board.NextSlot(), &b.cfg, c, b.bound.Device, costs)
	if _, err := b.round(ctx, c); err != nil {
		return false, err
	}
	leaders := b.findLeaders()
	if all, _, _ := b.combineProposals(); math.IsInf(all.Device, 1) || len(leaders) == 0 {
		return false, nil
	}
	own, served := outcome(0), []int(nil)
	if b.bound.Device != nil {
		if served, err = b.recordKernels(leaders); err != nil {
			b.logFallback(err)
			own = failed
		}
	}
	servers, all, err := b.shareServed(ctx, served, own)
	if all&failed != 0 || err != nil {
		return false, err
	}
	if b.bound.Device != nil {
		if err := b.connect(len(leaders) == 1, served, servers); err != nil {
			b.logFallback(err)
			own = failed
		}
	}
	all, err = b.shareOutcomes(ctx, c, own)
	return all&failed == 0, err
}

func (b *binder) logFallback(cause error) {
	if !errors.Is(cause, errNotResident) {
		b.cfg.Logger.Info("a bound collective on device memory goes through the host", "cause", cause)
	}
}

// prepare gets all that the rank needs of its own device.
func (b *binder) prepare(policy *offload.Policy) (err error) {
	c, p := &b.call, b.bound.Parts
	d := offload.DeviceFor(c.Src, c.Dst)
	if !c.CanRunOn(d, policy) {
		return errNotResident
	}
	if err := d.Require(driver.Guards, driver.Flags); err != nil {
		return err
	}
	b.bound.Device = d
	var stand standIns
	err = stand.export(&b.cfg, d, c, func(size int) (offload.View, error) { return d.Alloc(driver.DeviceMemory, size) })
	p.DstScratch, p.SrcScratch = stand.dst, stand.src
	if err != nil {
		return err
	}
	if err := d.PrepareBinding(p, b.size); err != nil {
		return err
	}
	var exported bool
	if b.state, exported = b.cfg.Exporter.Export(p.State); !exported {
		return errScratch
	}
	words, err := b.board.MapWords()
	if err != nil {
		return err
	}
	p.UnmapWords = func() { _ = unix.Munmap(words) } // it fails only for what is not a mapping
	p.Words, err = d.Pin(offload.BytesView(words[:offload.BindingWordsSize(b.size)]), false)
	return err
}

// findLeaders lists the members that have operands, and returns the first of each GPU.
func (b *binder) findLeaders() (leaders []int) {
	slots := b.board.Slots()
	for member, s := range slots {
		p := proposalIn(s)
		if p.idle {
			continue
		}
		b.bound.Members = append(b.bound.Members, member)
		if !slices.ContainsFunc(leaders, func(leader int) bool { return proposalIn(slots[leader]).gpu == p.gpu }) {
			leaders = append(leaders, member)
		}
	}
	if len(leaders) > 1 {
		b.bound.Path = EachGPU
	}
	return leaders
}

// recordKernels returns the members whose operands this rank's kernels access. On one GPU, any rank may come to do the
// work of all.
func (b *binder) recordKernels(leaders []int) (served []int, err error) {
	p, members := b.bound.Parts, b.bound.Members
	p.Rank, p.Ranks = slices.Index(members, b.rank), len(members)
	if len(leaders) == 1 {
		leaders = []int{b.rank}
	}
	if !slices.Contains(leaders, b.rank) {
		return nil, nil
	}
	err = new(recorder).record(&b.cfg, b.bound.Device, &b.call, b.board.Slots(), leaders, &p.Kernels, func(member int, loan offload.Loan) {
		p.Loans = append(p.Loans, loan)
		if !slices.Contains(served, member) {
			served = append(served, member)
		}
	})
	return served, err
}

// servedIn returns what follows the guard's state in the second round: for each member, whether the slot's rank
// serves it.
func servedIn(s *shmem.Slot, ranks int) []bool {
	return unsafe.Slice((*bool)(unsafe.Add(s.Body(), unsafe.Sizeof(offload.Ref{}))), ranks)
}

// shareServed returns the members that serve this rank, and the outcome of all.
func (b *binder) shareServed(ctx context.Context, served []int, own outcome) (servers []int, all outcome, err error) {
	slot := b.board.NextSlot()
	*scratchIn(slot) = b.state
	for member := range b.size {
		servedIn(slot, b.size)[member] = slices.Contains(served, member)
	}
	if all, err = b.shareOutcomes(ctx, &b.call, own); err != nil {
		return nil, all, err
	}
	for member, s := range b.board.Slots() {
		if servedIn(s, b.size)[b.rank] {
			servers = append(servers, member)
		}
	}
	return servers, all, nil
}

// connect completes the parts with how the ranks wait for each other.
func (b *binder) connect(oneGPU bool, served, servers []int) (err error) {
	p, members := b.bound.Parts, b.bound.Members
	ranksOf := func(some []int) (ranks []int) {
		for _, member := range some {
			ranks = append(ranks, slices.Index(members, member))
		}
		return ranks
	}
	p.Meets = oneGPU && !p.Kernels.Empty()
	switch {
	case !oneGPU:
		p.Served, p.Servers = ranksOf(served), ranksOf(servers)
	case p.Meets && p.Rank > 0:
		state := export{ref: *scratchIn(b.board.Slots()[members[0]]), size: p.State.Size()}
		p.StateLoan, err = state.borrow(&b.cfg, b.bound.Device, members[0])
		if err == nil {
			p.StateLoan.Keep()
		}
	}
	return err
}
