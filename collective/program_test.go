package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// A program is a seeded series of random collectives, which each rank checks against
// portable Go.
type program struct {
	seed     uint64
	steps    int
	maxBytes int
	places   []ranktest.Place
	device   *accel.Device
	stream   *accel.Stream
}

// A problem is one collective as all ranks see it. It is worked out here from the public
// documentation, and not from the product's own table of shapes.
type problem struct {
	kind   coll.Kind
	kernel *fold.Kernel
	root   int
	pieces []int      // the elements in each buffer of a fused call, or nil for any other
	counts [][]int    // from one rank to another
	blocks [][][]byte // likewise
}

func is(k coll.Kind, kinds ...coll.Kind) bool { return slices.Contains(kinds, k) }

func (p *problem) folds() bool {
	return is(p.kind, coll.Allreduce, coll.Reduce, coll.ReduceScatter, coll.ReduceScatterv, coll.Scan, coll.Exscan)
}

func (p *problem) scatters() bool {
	return is(p.kind, coll.Scatter, coll.Scatterv, coll.Alltoall, coll.Alltoallv, coll.ReduceScatter, coll.ReduceScatterv)
}

func newProblem(random *rand.Rand, ranks, maxBytes int) *problem {
	kernels, derived := fold.Builtins(), fold.Derived()
	p := &problem{kind: coll.Allreduce, kernel: kernels[random.IntN(len(kernels))]}
	if random.IntN(5) > 0 {
		p.kind += coll.Kind(random.IntN(int(coll.Exscan - coll.Barrier)))
	}
	if random.IntN(5) == 0 {
		k := derived[random.IntN(len(derived))]
		p.kernel = k
		if k.IsWide() {
			p.kind = []coll.Kind{coll.Allreduce, coll.ReduceScatter}[random.IntN(2)]
		}
	}
	fused := !p.kernel.IsWide() && random.IntN(8) == 0
	if fused {
		p.kind = coll.Allreduce
	}
	if is(p.kind, coll.Reduce, coll.Bcast, coll.Gather, coll.Gatherv, coll.Scatter, coll.Scatterv) {
		p.root = random.IntN(ranks)
	}
	if p.kind >= coll.Gather && p.kind <= coll.ReduceScatterv {
		maxBytes /= ranks
	}
	limit := maxBytes>>random.IntN(14)/p.kernel.Type.Size + 2
	lengths, symmetric := make([]int, ranks*ranks), random.IntN(2) == 0
	for i := range lengths {
		lengths[i] = random.IntN(limit)
	}
	for from := range ranks {
		p.counts, p.blocks = append(p.counts, make([]int, ranks)), append(p.blocks, make([][]byte, ranks))
		for to := range ranks {
			which := 0
			switch {
			case is(p.kind, coll.Gatherv, coll.Allgatherv):
				which = from
			case is(p.kind, coll.Scatterv, coll.ReduceScatterv):
				which = to
			case p.kind == coll.Alltoallv && symmetric:
				which = min(from, to)*ranks + max(from, to)
			case p.kind == coll.Alltoallv:
				which = from*ranks + to
			}
			p.counts[from][to], p.blocks[from][to] = lengths[which], p.blocks[from][0]
			if to == 0 || p.scatters() {
				p.blocks[from][to] = make([]byte, lengths[which]*p.kernel.Type.Size)
				foldtest.Fill(p.blocks[from][to], p.kernel, false, random.Uint64())
			}
		}
	}
	if fused {
		p.pieces = cutUp(random, lengths[0])
	}
	return p
}

// cutUp returns some lengths, of which any may be 0, that add up to total.
func cutUp(random *rand.Rand, total int) (lengths []int) {
	ends := []int{0, total}
	for range random.IntN(9) {
		ends = append(ends, random.IntN(total+1))
	}
	slices.Sort(ends)
	for i, end := range ends[1:] {
		lengths = append(lengths, end-ends[i])
	}
	return lengths
}

// source returns a rank's src, or nil if it has none.
func (p *problem) source(rank int) []byte {
	switch {
	case is(p.kind, coll.Bcast, coll.Scatter, coll.Scatterv) && rank != p.root:
		return nil
	case p.scatters():
		return bytes.Join(p.blocks[rank], nil)
	}
	return p.blocks[rank][0]
}

// result returns a rank's dst, or nil if it has none.
func (p *problem) result(rank int) []byte {
	var parts [][]byte
	for from := range p.blocks {
		parts = append(parts, p.blocks[from][rank])
	}
	switch {
	case is(p.kind, coll.Reduce, coll.Gather, coll.Gatherv) && rank != p.root, p.kind == coll.Exscan && rank == 0:
		return nil
	case is(p.kind, coll.Bcast, coll.Scatter, coll.Scatterv):
		return parts[p.root]
	case p.kind == coll.Scan:
		parts = parts[:rank+1]
	case p.kind == coll.Exscan:
		parts = parts[:rank]
	}
	if p.folds() {
		return foldtest.Reference(p.kernel, fold.Pass{Ranks: len(parts)}, parts)
	}
	return bytes.Join(parts, nil)
}

// arguments returns a rank's call without its buffers.
func (p *problem) arguments(rank int) call.Call {
	args := call.Call{Kind: p.kind, Type: p.kernel.Type, Root: p.root}
	if p.folds() {
		args.Kernel = p.kernel
	}
	if p.kernel.IsWide() {
		args.Variant = call.Wide
	}
	if is(p.kind, coll.Gatherv, coll.Scatterv, coll.Allgatherv, coll.Alltoallv, coll.ReduceScatterv) {
		args.Counts = &call.Counts{Src: p.counts[rank]}
		for from := range p.counts {
			args.Counts.Dst = append(args.Counts.Dst, p.counts[from][rank])
		}
	}
	return args
}

// inPlace returns what one buffer holds before and after the call, if a rank can pass it twice.
func (p *problem) inPlace(rank int) (before, after []byte, ok bool) {
	src, dst, width := p.source(rank), p.result(rank), p.kernel.Type.Size
	srcAt, dstAt, square := 0, 0, true
	for other := range p.counts {
		square = square && p.counts[rank][other] == p.counts[other][rank]
		if other < rank {
			srcAt, dstAt = srcAt+p.counts[rank][other]*width, dstAt+p.counts[other][rank]*width
		}
	}
	switch {
	case len(src) == 0 || len(dst) == 0 || p.kernel.IsWide() || p.kind == coll.Alltoallv && !square:
		return nil, nil, false
	case len(src) > len(dst):
		after = bytes.Clone(src)
		copy(after[srcAt:], dst)
		return src, after, true
	case len(src) < len(dst):
		before = make([]byte, len(dst))
		copy(before[dstAt:], src)
		return before, dst, true
	}
	return src, dst, true
}

func (p program) run(ctx context.Context, c *comm.Comm) (err error) {
	if p.device != nil {
		if p.stream, err = p.device.NewStream(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, p.stream.Close()) }()
	}
	common := rand.New(rand.NewPCG(p.seed, 0))
	own := rand.New(rand.NewPCG(p.seed, uint64(c.Rank()+1)))
	for step := range p.steps {
		problem := newProblem(common, c.Size(), p.maxBytes)
		// The fast paths need all ranks to choose alike.
		chooser := []*rand.Rand{common, own}[common.IntN(2)]
		src, dst := p.places[chooser.IntN(len(p.places))], p.places[chooser.IntN(len(p.places))]
		if chooser.IntN(2) == 0 {
			dst = src
		}
		inPlace, form := own.IntN(3) == 0 || problem.kind == coll.Bcast, own.IntN(4)
		switch common.IntN(6) {
		case 0:
			form += boundForms
		case 1:
			form = 3 // the last rank to enqueue launches only if all do
		}
		makeCall := p.step
		if problem.pieces != nil {
			makeCall = p.fusedStep
		}
		if err := makeCall(ctx, c, problem, dst, src, inPlace, form, own); err != nil {
			return fmt.Errorf("seed %d, step %d: %v of %v %s in pieces %v, wide %t, by %s from %s to %s, in place %v, form %d, by %v: %w", p.seed, step, problem.kind,
				problem.counts[c.Rank()], problem.kernel.Type.Name, problem.pieces, problem.kernel.IsWide(), problem.kernel.Name, src, dst, inPlace, form, c.LastRoute(), err)
		}
	}
	return nil
}

func (p program) step(ctx context.Context, c *comm.Comm, problem *problem, to, from ranktest.Place, inPlace bool, form int, own *rand.Rand) error {
	k, memory := problem.kernel, ranktest.Memory{Device: p.device}
	input, want, possible := problem.inPlace(c.Rank())
	if inPlace = inPlace && possible; !inPlace {
		input, want = problem.source(c.Rank()), problem.result(c.Rank())
	}
	src, err := memory.Operand(ctx, c, from, (1+own.IntN(8))*k.Type.Size, input)
	if err != nil {
		return err
	}
	dst := src
	if !inPlace {
		if dst, err = memory.Operand(ctx, c, to, (1+own.IntN(8))*k.ResultSize, make([]byte, len(want))); err != nil {
			return err
		}
	}
	args := problem.arguments(c.Rank())
	args.Dst, args.Src = *opaque.Unwrap(&dst.Buffer), *opaque.Unwrap(&src.Buffer)
	var damage error
	if err = p.call(ctx, c, &args, form); err == nil {
		damage = dst.Holds(args.Kernel, want)
	}
	if !inPlace {
		damage = errors.Join(damage, src.Holds(nil, nil), src.Free())
	}
	if damage = errors.Join(damage, dst.Free()); damage != nil {
		return errors.Join(err, errDamaged, damage)
	}
	return err
}

// fusedStep is step for a fused call. A rank may put some buffers elsewhere, reduce only some in place, or cut
// several from one allocation.
func (p program) fusedStep(ctx context.Context, c *comm.Comm, problem *problem, to, from ranktest.Place, inPlace bool, form int, own *rand.Rand) (err error) {
	k, memory, varies := problem.kernel, ranktest.Memory{Device: p.device}, own.IntN(4) == 0
	var damage error
	operand := func(where ranktest.Place, contents []byte) (o ranktest.Operand) {
		if varies && own.IntN(2) == 0 {
			where = p.places[own.IntN(len(p.places))]
		}
		if err == nil {
			o, err = memory.Operand(ctx, c, where, (1+own.IntN(8))*k.Type.Size, contents)
		}
		return o
	}
	input, want := problem.source(c.Rank()), problem.result(c.Rank())
	var dsts, srcs []ranktest.Operand
	var dstViews, srcViews []offload.View
	for pieces, adjacent := problem.pieces, 1+own.IntN(2)*own.IntN(2*len(problem.pieces)+1); len(pieces) > 0; {
		together, count := pieces[:min(adjacent, len(pieces))], 0
		for _, n := range together {
			count += n
		}
		src := operand(from, input[:count*k.Type.Size])
		dst := src
		if inPlace == (varies && own.IntN(2) == 0) {
			dst = operand(to, make([]byte, count*k.Type.Size))
			srcs = append(srcs, src)
		}
		dsts, input, pieces = append(dsts, dst), input[count*k.Type.Size:], pieces[len(together):]
		if err != nil {
			return err
		}
		at := 0
		for _, n := range together {
			size := n * k.Type.Size
			dstViews = append(dstViews, opaque.Unwrap(&dst.Buffer).Range(at, size))
			srcViews = append(srcViews, opaque.Unwrap(&src.Buffer).Range(at, size))
			at += size
		}
	}
	args := problem.arguments(c.Rank())
	args.Variant = call.Fused
	if err := args.Fuse(dstViews, srcViews); err != nil {
		return err
	}
	err = p.call(ctx, c, &args, form)
	for _, dst := range dsts {
		if err == nil {
			damage = errors.Join(damage, dst.Holds(k, want[:dst.Buffer.Len()]))
		}
		damage, want = errors.Join(damage, dst.Free()), want[dst.Buffer.Len():]
	}
	for _, src := range srcs {
		damage = errors.Join(damage, src.Holds(nil, nil), src.Free())
	}
	if damage != nil {
		return errors.Join(err, errDamaged, damage)
	}
	return err
}

var errDamaged = errors.New("a buffer is wrong")

// boundForms is added to a form for a plan that is bound first. A graph then takes the place of the plain call.
const boundForms = 4

// call makes a call in one of its forms.
func (p program) call(ctx context.Context, c *comm.Comm, args *call.Call, form int) (err error) {
	if form == 0 {
		return inner(c).Run(ctx, args)
	}
	made, err := inner(c).Plan(args)
	if err != nil {
		return err
	}
	plan := opaque.Wrap[collective.Plan](made)
	defer func() { err = errors.Join(err, plan.Close()) }()
	if form >= boundForms {
		if err := plan.Bind(ctx); err != nil {
			return err
		}
		form -= boundForms
	}
	switch {
	case form == 0 && p.device != nil && hasGraphs(p.device):
		g, err := p.stream.Capture(func() error { return plan.Enqueue(p.stream) })
		if err != nil {
			return err
		}
		return errors.Join(g.Launch(p.stream), p.stream.Sync(ctx), g.Close())
	case form <= 1:
		return plan.Run(ctx)
	case form == 2 || p.device == nil:
		r, err := plan.Start()
		return errors.Join(err, r.Wait(ctx))
	default:
		return errors.Join(plan.Enqueue(p.stream), p.stream.Sync(ctx))
	}
}
