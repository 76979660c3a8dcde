package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
)

// place is a kind of memory that an operand can be in.
type place string

const (
	inSlice   place = "slice"
	inShared  place = "shared"
	inDevice  place = "device"
	inPool    place = "pool"
	inPinned  place = "pinned"
	inManaged place = "managed"
	inWrapped place = "wrapped"
)

var (
	hostPlaces = []place{inSlice, inShared}
	allPlaces  = []place{inSlice, inShared, inDevice, inDevice, inPool, inPinned, inManaged, inWrapped}
)

// A program is a seeded series of random collectives, which each rank checks against
// portable Go.
type program struct {
	seed     uint64
	steps    int
	maxBytes int
	places   []place
	device   *accel.Device
}

// operand is a buffer between two margins, which no collective may touch.
type operand struct {
	whole, inner accel.Buffer[byte]
	before       []byte
	margin       int
	free         func() error
}

func (p program) alloc(ctx context.Context, c *comm.Comm, where place, size int) (b accel.Buffer[byte], free func() error, err error) {
	switch where {
	case inSlice:
		b = accel.Host(make([]byte, size))
	case inShared:
		b, err = comm.Alloc[byte](c, size)
	case inDevice:
		b, err = accel.Alloc[byte](p.device, size)
	case inPinned:
		b, err = accel.AllocPinned[byte](p.device, size)
	case inManaged:
		b, err = accel.AllocManaged[byte](p.device, size)
	case inPool:
		var s *accel.Stream
		if s, err = p.device.DefaultStream(); err == nil {
			b, err = accel.AllocAsync[byte](s, size)
			err = errors.Join(err, s.Sync(ctx))
		}
	case inWrapped:
		owner, err := accel.Alloc[byte](p.device, size)
		if err == nil {
			b, err = accel.Wrap[byte](p.device, owner.Addr(), size)
		}
		return b, func() error { return errors.Join(b.Free(), owner.Free()) }, err
	}
	return b, b.Free, err
}

func (p program) operand(ctx context.Context, c *comm.Comm, where place, margin int, contents []byte) (o operand, err error) {
	edge := bytes.Repeat([]byte{0xa5}, margin)
	o.before, o.margin = bytes.Join([][]byte{edge, contents, edge}, nil), margin
	if o.whole, o.free, err = p.alloc(ctx, c, where, len(o.before)); err != nil {
		return o, err
	}
	o.inner = o.whole.Slice(margin, margin+len(contents))
	return o, accel.Copy(o.whole, accel.Host(o.before))
}

// holds checks that the operand holds want, or if that is nil, what it held before.
func (o operand) holds(k *fold.Kernel, want []byte) error {
	got := make([]byte, o.whole.Len())
	if err := accel.Copy(accel.Host(got), o.whole); err != nil {
		return err
	}
	if want != nil {
		inner := got[o.margin:][:len(want)]
		if err := foldtest.Diff(inner, want, k, false); err != nil {
			return err
		}
		copy(inner, o.before[o.margin:])
	}
	if !bytes.Equal(got, o.before) {
		return errors.New("bytes that are not the result have changed")
	}
	return nil
}

func (p program) run(ctx context.Context, c *comm.Comm) error {
	common := rand.New(rand.NewPCG(p.seed, 0))
	own := rand.New(rand.NewPCG(p.seed, uint64(c.Rank()+1)))
	kernels := fold.Builtins()
	for step := range p.steps {
		args := call.Call{Kind: call.Allreduce, Kernel: kernels[common.IntN(len(kernels))]}
		args.Count = common.IntN(p.maxBytes>>common.IntN(14)/args.Kernel.Type.Size + 2)
		if common.IntN(3) == 0 {
			args.Kind, args.Root = call.Reduce, common.IntN(c.Size())
		}
		// The fast paths need all ranks to choose alike.
		chooser := []*rand.Rand{common, own}[common.IntN(2)]
		src, dst := p.places[chooser.IntN(len(p.places))], p.places[chooser.IntN(len(p.places))]
		if chooser.IntN(2) == 0 {
			dst = src
		}
		inPlace := own.IntN(3) == 0
		if err := p.step(ctx, c, args, common.Uint64(), dst, src, inPlace, own); err != nil {
			return fmt.Errorf("seed %d, step %d: %v of %d %s by %s from %s to %s, in place %v, by %v: %w",
				p.seed, step, args.Kind, args.Count, args.Kernel.Type.Name, args.Kernel.Name, src, dst, inPlace, c.LastRoute(), err)
		}
	}
	return nil
}

func (p program) step(ctx context.Context, c *comm.Comm, args call.Call, seed uint64, to, from place, inPlace bool, own *rand.Rand) error {
	k := args.Kernel
	inputs := make([][]byte, c.Size())
	for rank := range inputs {
		inputs[rank] = make([]byte, args.Count*k.Type.Size)
		foldtest.Fill(inputs[rank], k, false, seed+uint64(rank))
	}
	src, err := p.operand(ctx, c, from, (1+own.IntN(8))*k.Type.Size, inputs[c.Rank()])
	if err != nil {
		return err
	}
	dst := src
	if !inPlace {
		if dst, err = p.operand(ctx, c, to, (1+own.IntN(8))*k.Type.Size, make([]byte, len(inputs[0]))); err != nil {
			return err
		}
	}
	args.Dst, args.Src = offload.Typed[byte](dst.inner).View(), offload.Typed[byte](src.inner).View()
	if err := inner(c).Run(ctx, &args); err != nil {
		return err
	}
	var want []byte
	if args.Delivers(c.Rank()) {
		want = foldtest.Reference(k, fold.Pass{Ranks: c.Size()}, inputs)
	}
	if err := errors.Join(dst.holds(k, want), dst.free()); err != nil || inPlace {
		return err
	}
	return errors.Join(src.holds(k, nil), src.free())
}
