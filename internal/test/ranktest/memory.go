package ranktest

import (
	"bytes"
	"context"
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Place is a kind of memory that an operand can be in.
type Place string

// The places.
const (
	InSlice   Place = "slice"
	InShared  Place = "shared"
	InDevice  Place = "device"
	InPool    Place = "pool"
	InPinned  Place = "pinned"
	InManaged Place = "managed"
	InWrapped Place = "wrapped"
	// InUnshared is device memory that cannot be exported, as from cuMemMap.
	InUnshared Place = "unshared"
)

// Places to draw from.
var (
	HostPlaces   = []Place{InSlice, InShared}
	AllPlaces    = []Place{InSlice, InShared, InDevice, InDevice, InPool, InPinned, InManaged, InWrapped, InUnshared}
	DevicePlaces = []Place{InDevice, InPool, InManaged, InWrapped, InUnshared}
)

// Memory allocates operands. Its device may be nil if they are all on the host.
type Memory struct{ Device *accel.Device }

// Operand is a buffer between two margins, which no call may touch.
type Operand struct {
	Buffer accel.Buffer[byte]
	Free   func() error

	whole  accel.Buffer[byte]
	before []byte
	margin int
}

func (m Memory) alloc(ctx context.Context, c *comm.Comm, where Place, size int) (b accel.Buffer[byte], free func() error, err error) {
	if where == InManaged && !opaque.Unwrap(m.Device).Has(driver.Managed) {
		where = InDevice
	}
	switch where {
	case InSlice:
		b = accel.Host(make([]byte, size))
	case InShared:
		b, err = comm.Alloc[byte](c, size)
	case InDevice:
		b, err = accel.Alloc[byte](m.Device, size)
	case InPinned:
		b, err = accel.AllocPinned[byte](m.Device, size)
	case InManaged:
		b, err = accel.AllocManaged[byte](m.Device, size)
	case InPool:
		var s *accel.Stream
		if s, err = m.Device.DefaultStream(); err == nil {
			b, err = accel.AllocAsync[byte](s, size)
			err = errors.Join(err, s.Sync(ctx))
		}
	case InUnshared:
		var v offload.View
		v, err = opaque.Unwrap(m.Device).AllocUnshared(size)
		*opaque.Unwrap(&b) = v
	case InWrapped: // a tensor in an arena, as frameworks have them
		const offset = 512
		owner, err := accel.Alloc[byte](m.Device, offset+size+offset)
		if err == nil {
			b, err = accel.Wrap[byte](m.Device, owner.Addr()+offset, size)
		}
		return b, func() error { return errors.Join(b.Free(), owner.Free()) }, err
	}
	return b, b.Free, err
}

// Operand returns a buffer that holds contents.
func (m Memory) Operand(ctx context.Context, c *comm.Comm, where Place, margin int, contents []byte) (o Operand, err error) {
	edge := bytes.Repeat([]byte{0xa5}, margin)
	o.before, o.margin = bytes.Join([][]byte{edge, contents, edge}, nil), margin
	if o.whole, o.Free, err = m.alloc(ctx, c, where, len(o.before)); err != nil {
		return o, err
	}
	o.Buffer = o.whole.Slice(margin, margin+len(contents))
	return o, accel.Copy(o.whole, accel.Host(o.before))
}

// Holds checks that the operand holds want, or if that is nil, what it held before.
// Without a kernel to say what its elements are, it compares bytes.
func (o Operand) Holds(k *fold.Kernel, want []byte) error {
	got := make([]byte, o.whole.Len())
	if err := accel.Copy(accel.Host(got), o.whole); err != nil {
		return err
	}
	if want != nil {
		inner := got[o.margin:][:len(want)]
		if k == nil {
			k, _ = fold.Lookup(fold.Uint8, fold.BitOr) // which exists
		}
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
