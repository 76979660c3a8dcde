package communicator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/govalue"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// ValueCall is one rank's arguments of a collective of Go values.
type ValueCall struct {
	Variant call.Variant
	Root    int
	Type    govalue.Type
	Count   int // of the values that the rank has passed
	Encode  func(i int) ([]byte, error)
}

// valueHeader is what each rank tells all others first. So they all know whether the call can go on, and with what lengths.
type valueHeader struct {
	typeID uint64
	size   int64 // of all its encoded values, or -1 if it has failed to encode one
	root   int64
	inline [72]byte // holds them if they fit
}

// valueRun is a ValueCall that is under way.
type valueRun struct {
	ValueCall
	comm    *Comm
	seq     uint64 // of its first collective
	encoded []byte // this rank's values
	sizes   []int  // of each of them
	headers []valueHeader
}

// MoveValues carries out a collective of values, and returns the encoded ones that this rank gets. It is an allgather of headers,
// and then a collective of bytes, unless the headers have held those.
func (c *Comm) MoveValues(ctx context.Context, args ValueCall) ([][]byte, error) {
	err := c.usable(ctx)
	if err == nil {
		err = call.CheckRoot(args.Root, c.Size())
	}
	if err != nil {
		return nil, c.CallError(args.Variant.String(), err)
	}
	r := &valueRun{ValueCall: args, comm: c, headers: make([]valueHeader, c.Size())}
	mine, encodeErr := &r.headers[c.Rank()], r.encode()
	mine.typeID, mine.size, mine.root = r.Type.ID, int64(len(r.encoded)), int64(r.Root)
	copy(mine.inline[:], r.encoded)
	if encodeErr != nil {
		mine.size = -1
	}
	if err := runOn(ctx, r, call.Call{Kind: coll.Allgather}, r.headers, r.headers); err != nil {
		return nil, err
	}
	if err := r.agree(ctx, encodeErr); err != nil {
		return nil, err
	}
	switch r.Variant {
	case call.BcastValue:
		return r.bcast(ctx)
	case call.ScatterValues:
		return r.scatter(ctx)
	default:
		return r.gather(ctx)
	}
}

// encode encodes the values of a rank that gives any.
func (r *valueRun) encode() error {
	isRoot := r.comm.Rank() == r.Root
	switch {
	case !isRoot && (r.Variant == call.BcastValue || r.Variant == call.ScatterValues):
		return nil
	case r.Variant == call.ScatterValues && r.Count != r.comm.Size():
		return fmt.Errorf("want a value for each of the %d ranks, and got %d", r.comm.Size(), r.Count)
	}
	for i := range r.Count {
		b, err := r.Encode(i)
		switch size := len(r.encoded) + len(b); {
		case err != nil:
			return err
		case size > govalue.MaxSize:
			return govalue.TooLarge(size)
		case i == 0:
			r.encoded = b
		default:
			r.encoded = append(r.encoded, b...)
		}
		r.sizes = append(r.sizes, len(b))
	}
	return nil
}

// runOn runs one of the collectives of r.
func runOn[T any](ctx context.Context, r *valueRun, args call.Call, dst, src []T) (err error) {
	view := func(s []T) offload.View {
		return offload.HostView(unsafe.Pointer(unsafe.SliceData(s)), len(s)*args.Type.Size)
	}
	if args.Type, err = fold.TypeOf[T](); err != nil {
		return err
	}
	args.Variant, args.Dst, args.Src = r.Variant, view(dst), view(src)
	if err := r.comm.check(ctx, &args); err != nil {
		return err
	}
	seq := r.comm.nextSeq(&args)
	if r.seq == 0 {
		r.seq = seq
	}
	return r.comm.run(ctx, seq, &args)
}

// agree returns an error, the same on all ranks, unless the headers let the call go on.
func (r *valueRun) agree(ctx context.Context, encodeErr error) error {
	first, total := &r.headers[0], 0
	for rank := range r.headers {
		h := &r.headers[rank]
		if h.typeID != first.typeID {
			names, err := r.tell(ctx, r.Type.Name, 0, rank)
			if err != nil {
				return err
			}
			a, b := govalue.Names(names[1], names[0])
			return r.fail(r.comm.Fail(fault.Mismatch(fault.Type, rank, a, 0, b)))
		}
		if h.root != first.root {
			return r.fail(r.comm.Fail(fault.Mismatch(fault.Root, rank, strconv.FormatInt(h.root, 10), 0, strconv.FormatInt(first.root, 10))))
		}
		total += int(h.size)
	}
	if rank := slices.IndexFunc(r.headers, func(h valueHeader) bool { return h.size < 0 }); rank >= 0 {
		reasons, err := r.tell(ctx, fmt.Sprint(encodeErr), rank)
		if err != nil {
			return err
		}
		if rank == r.comm.Rank() {
			return r.fail(fmt.Errorf("rank %d: %w", rank, encodeErr))
		}
		return r.fail(fmt.Errorf("rank %d: %s", rank, reasons[0]))
	}
	if total > govalue.MaxSize {
		return r.fail(govalue.TooLarge(total))
	}
	return nil
}

func (r *valueRun) fail(err error) error {
	r.comm.env.Meter.Failed(err)
	return fault.Wrap(r.Variant.String(), r.comm.group.Name, r.seq, err)
}

// tell returns the text of each of some ranks.
func (r *valueRun) tell(ctx context.Context, mine string, ranks ...int) (texts []string, err error) {
	for _, rank := range ranks {
		b := make([]byte, fault.MaxSize)
		copy(b, mine)
		if err := runOn(ctx, r, call.Call{Kind: coll.Bcast, Root: rank}, b, b); err != nil {
			return nil, err
		}
		text, _, _ := strings.Cut(string(b), "\x00")
		texts = append(texts, text)
	}
	return texts, nil
}

// values returns the values of a rank, or nil if its header does not hold them.
func (h *valueHeader) values() []byte {
	if h.size > int64(len(h.inline)) {
		return nil
	}
	return h.inline[:h.size]
}

func (r *valueRun) bcast(ctx context.Context) ([][]byte, error) {
	h, b := &r.headers[r.Root], r.encoded
	if inline := h.values(); inline != nil {
		return [][]byte{slices.Clone(inline)}, nil
	}
	if r.comm.Rank() != r.Root {
		b = make([]byte, h.size)
	}
	return [][]byte{b}, runOn(ctx, r, call.Call{Kind: coll.Bcast, Root: r.Root}, b, b)
}

func (r *valueRun) scatter(ctx context.Context) ([][]byte, error) {
	size := []int{0}
	if err := runOn(ctx, r, call.Call{Kind: coll.Scatter, Root: r.Root}, size, r.sizes); err != nil {
		return nil, err
	}
	b := make([]byte, size[0])
	return [][]byte{b}, runOn(ctx, r, call.Call{Kind: coll.Scatterv, Root: r.Root, Counts: &call.Counts{Src: r.sizes}}, b, r.encoded)
}

// gather moves only the values that no header holds.
func (r *valueRun) gather(ctx context.Context) ([][]byte, error) {
	values, counts, total := make([][]byte, len(r.headers)), make([]int, len(r.headers)), 0
	for rank := range r.headers {
		if values[rank] = r.headers[rank].values(); values[rank] == nil {
			counts[rank] = int(r.headers[rank].size)
			total += counts[rank]
		}
	}
	args := call.Call{Kind: coll.Allgatherv, Counts: &call.Counts{Dst: counts}}
	if r.Variant == call.GatherValues {
		args.Kind, args.Root = coll.Gatherv, r.Root
	}
	var rest []byte
	if !args.Delivers(r.comm.Rank()) {
		values = nil
	} else {
		rest = make([]byte, total)
	}
	if total > 0 {
		if err := runOn(ctx, r, args, rest, r.encoded[:counts[r.comm.Rank()]]); err != nil {
			return nil, err
		}
	}
	for rank := range values {
		if n := counts[rank]; n > 0 {
			values[rank], rest = rest[:n], rest[n:]
		}
	}
	return values, nil
}
