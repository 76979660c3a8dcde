package grid

import (
	"context"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// haloName is the Op of a halo's errors.
const haloName = "halo"

// Halo fills the cells around one rank's block of a field with those of the blocks beside it.
type Halo struct {
	grid     *Grid
	exchange communicator.Exchange
	packer   packer
}

// NewHalo returns the halo of a field, which is this rank's block with width more cells on both sides of every axis. size
// is that of the block alone, so the field has (size[0]+2*width) * (size[1]+2*width) * ... elements. It may be in any kind of memory.
//
// The call is local, and so may fail on some ranks alone. The nth call on a grid matches the other ranks' nth call. A block is at least as thick as the halo, along each axis
// that is periodic or has several ranks. There may be 10 such axes.
func NewHalo[T any](g *Grid, field accel.Buffer[T], size []int, width int) (*Halo, error) {
	if g == nil || g.comm == nil {
		return nil, (*communicator.Comm)(nil).CallError(haloName, errors.New("the grid is not one from New"))
	}
	c, view, tag := opaque.Unwrap(g.comm), *opaque.Unwrap(&field), int(g.calls.Add(1)-1)
	t, err := fold.TypeOf[T]()
	if err != nil {
		return nil, c.CallError(haloName, err)
	}
	if err := view.Writable(); err != nil {
		return nil, c.CallError(haloName, fmt.Errorf("the field: %w", err))
	}
	h, err := g.newHalo(view, t.Size, size, width, tag)
	return h, c.CallError(haloName, err)
}

func (g *Grid) newHalo(field offload.View, elementSize int, size []int, width, tag int) (*Halo, error) {
	l, err := g.newLayout(field.Size()/elementSize, size, width)
	if err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c := opaque.Unwrap(g.comm)
	if g.halos == nil {
		return nil, fault.ErrClosed
	}
	if err := c.Failure(); err != nil {
		return nil, err
	}
	h := &Halo{grid: g, packer: packer{field: field, elementSize: elementSize, stride: l.stride}}
	sends, receives, err := h.packer.plan(c, g.peers(l), tag)
	if err != nil {
		return nil, err
	}
	h.exchange = communicator.Exchange{Comm: c, Name: haloName, Sends: sends, Receives: receives, Work: &h.packer}
	g.halos[h] = true
	return h, nil
}

var errNoHalo = (*communicator.Comm)(nil).CallError(haloName, errors.New("the halo is not one from NewHalo"))

// Exchange fills the halo, with its edges and corners. Cells past an edge of the grid that is not periodic keep their values. It waits only for
// the ranks beside this one, and for no stream: work that writes a field on a device must be complete.
//
// A failure after it has begun, the end of ctx included, breaks all halos of the grid on all ranks, but not the communicator that the grid was made from.
// Blocks whose common sides differ in their numbers of bytes are [comm.ErrMismatch].
func (h *Halo) Exchange(ctx context.Context) error {
	if h == nil || h.grid == nil {
		return errNoHalo
	}
	return h.exchange.Run(ctx)
}

// Start is [Halo.Exchange] without waiting. It has copied the cells that it sends when it returns, so the block may be read and written meanwhile.
// Until the request is over, the cells of the halo must not be read or written, and the exchange cannot be started again. Wait for it, or close the
// halo, before freeing the field.
func (h *Halo) Start() (comm.Request, error) {
	if h == nil || h.grid == nil {
		return comm.Request{}, errNoHalo
	}
	r, err := h.exchange.Start()
	return opaque.WrapValue[comm.Request](r), err
}

// Close frees the halo's own memory, which is twice the cells that it gets from other ranks. An exchange that is not over fails, which breaks the grid's other halos too. Closing again, or closing nil,
// does nothing.
func (h *Halo) Close() error {
	if h == nil || h.grid == nil || !h.exchange.Close() {
		return nil
	}
	h.grid.mu.Lock()
	delete(h.grid.halos, h)
	h.grid.mu.Unlock()
	return h.exchange.Comm.CallError(haloName, h.packer.free())
}
