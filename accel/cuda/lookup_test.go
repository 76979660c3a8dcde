package cuda

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Only other libraries call these.
var (
	cuMemAllocAsync = need("cuMemAllocAsync")
	cuMemFreeAsync  = need("cuMemFreeAsync")
)

const (
	accessNone = 0x0
	accessRead = 0x1
)

// expandableSegment maps memory as PyTorch does. It reserves more addresses than the GPU has memory, and maps
// pieces of 20 MiB one by one. access has the flags of each piece that is mapped, by its index.
func (r fixture) expandableSegment(access map[int]uint32) (base driver.Addr, piece int) {
	d := r.device.(*device)
	c := begin(d.context)
	size, reserved := d.mappedSize(c, 20<<20), d.mappedSize(c, int(d.info.Memory/8*9))
	start := c.create(cuMemAddressReserve, reserved, 0, 0, 0)
	r.must(c.end())
	r.tb.Cleanup(func() { r.must(run(d.context, cuMemAddressFree, start, reserved)) })
	for index, flags := range access {
		c, addr := begin(d.context), start+uintptr(index)*size
		memory := c.create(cuMemCreate, size, d.allocationProps(c), 0)
		c.do(cuMemMap, addr, size, 0, memory, 0)
		if flags != accessNone {
			c.do(cuMemSetAccess, addr, size, pin(c, &accessDesc{d.location(), flags}), 1)
		}
		r.must(c.end())
		r.tb.Cleanup(func() {
			r.must(errors.Join(run(d.context, cuMemUnmap, addr, size), run(d.context, cuMemRelease, memory)))
		})
	}
	return driver.Addr(start), int(size)
}

// engine opens the fixture's GPU as a program does.
func (r fixture) engine() *accel.Device {
	gpu, err := Open(0)
	r.must(err)
	r.tb.Cleanup(func() { r.must(gpu.Close()) })
	return gpu
}

// checkWrap writes to a range through a wrap, and has a kernel read it without one.
func (r fixture) checkWrap(gpu *accel.Device, addr driver.Addr, size int) {
	r.tb.Helper()
	x, err := accel.Wrap[byte](gpu, uintptr(addr), size)
	if err != nil {
		r.tb.Errorf("wrapping %d bytes at %#x: %v", size, addr, err)
		return
	}
	want := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(want) // it cannot fail
	r.must(errors.Join(accel.Copy(x, accel.Host(want)), x.Free()))
	seen := r.alloc(driver.DeviceMemory, size).Addr
	r.must(r.stream.Move([]driver.Move{{Size: size, Srcs: 1, Dsts: 1}}, []driver.Addr{addr, seen}))
	if !bytes.Equal(r.download(seen, size), want) {
		r.tb.Errorf("the %d bytes at %#x are not what was copied to their wrap", size, addr)
	}
}

func TestExpandableSegments(t *testing.T) {
	r := newFixture(t)
	base, piece := r.expandableSegment(map[int]uint32{
		0: accessReadWrite, 1: accessReadWrite, 2: accessReadWrite,
		4: accessReadWrite, 5: accessNone,
		7: accessRead,
	})
	gpu := r.engine()
	// A tensor in the first piece stays wrapped, while longer ones begin in the same piece.
	tensor, err := accel.Wrap[byte](gpu, uintptr(base), 512)
	if err != nil {
		t.Errorf("wrapping the first bytes: %v", err)
	} else {
		defer func() { r.must(tensor.Free()) }()
	}
	for _, c := range []struct {
		name          string
		offset, size  int
		first, pieces int // what Lookup finds; it fails if there are none
	}{
		{"OneByte", 1000, 1, 0, 1},
		{"OnePiece", piece, piece, 1, 1},
		{"TwoPieces", piece - 1000, 3001, 0, 2},
		{"ThreePieces", piece - 1, piece + 2, 0, 3},
		{"UpToTheMappedEnd", 3*piece - 100, 100, 2, 1},
		{"PastTheMappedEnd", 3*piece - 100, 101, 2, 1},
		{"OverAHole", piece, 4 * piece, 1, 2},
		{"InAHole", 3 * piece, 1, 0, 0},
		{"AfterAHole", 4*piece + 5, 100, 4, 1},
		{"IntoAPieceWithoutAccess", 5*piece - 100, 101, 4, 1},
		{"WithoutAccess", 5 * piece, 1, 0, 0},
		{"ReadOnly", 7 * piece, 1, 0, 0},
		{"NeverMapped", 50 * piece, 1, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, addr := r.in(t), base+driver.Addr(c.offset)
			want := driver.Allocation{
				Addr: base + driver.Addr(c.first*piece), Size: c.pieces * piece, Kind: driver.DeviceMemory, Origin: driver.Unshared,
			}
			switch got, err := r.device.Lookup(addr, c.size); {
			case c.pieces == 0 && err == nil:
				t.Errorf("Lookup finds %+v in the reservation at %d", got, base)
			case c.pieces > 0 && (err != nil || got != want):
				t.Errorf("Lookup gives %+v, %v, want %+v", got, err, want)
			}
			if c.offset+c.size <= (c.first+c.pieces)*piece {
				r.checkWrap(gpu, addr, c.size)
			} else if x, err := accel.Wrap[byte](gpu, uintptr(addr), c.size); err == nil {
				t.Error("Wrap takes a range that a kernel would fault on")
				r.must(x.Free())
			}
		})
	}
}

func TestMemoryOfTheDriversPoolIsUnshared(t *testing.T) {
	const size = 1<<20 + 512
	r := newFixture(t)
	context := r.device.(*device).context
	c := begin(context)
	addr := driver.Addr(c.create(cuMemAllocAsync, size, r.stream.Handle()))
	r.must(c.end())
	t.Cleanup(func() {
		r.must(run(context, cuMemFreeAsync, uintptr(addr), r.stream.Handle()))
		r.wait()
	})
	r.wait()

	b, err := r.device.Lookup(addr+100, size-100)
	r.must(err)
	if b.Addr != addr || b.Size < size || b.Kind != driver.DeviceMemory || b.Origin != driver.Unshared {
		t.Errorf("looking up %d bytes at %d gives %+v", size, addr, b)
	}
	if _, err := r.device.Export(b); !errors.Is(err, driver.ErrUnsupported) {
		t.Errorf("exporting it: got %v, want ErrUnsupported", err)
	}
	r.checkWrap(r.engine(), addr+100, size-100)
}

func TestEachImportIsRegisteredForItsDevice(t *testing.T) {
	var r registry
	first, second := new(device), &device{info: driver.Info{Index: 1}}
	imported := driver.Allocation{Addr: 4096, Size: 100, Kind: driver.DeviceMemory, Origin: driver.Imported}
	pinned := driver.Allocation{Addr: 8192, Size: 100, Kind: driver.PinnedMemory, Origin: driver.Pinned}
	expect := func(when string, b driver.Allocation, want ...bool) {
		t.Helper()
		for i, d := range []*device{first, second} {
			if got, found := r.find(d, b.Addr+99); found != want[i] || found && got != b {
				t.Errorf("%s, device %d finds %+v, %v", when, i, got, found)
			}
		}
	}
	r.add(first, imported)
	r.add(first, imported)
	expect("after two imports on one device", imported, true, false)
	r.add(second, imported)
	r.remove(first, imported)
	expect("with one import on each", imported, true, true)
	r.remove(first, imported)
	expect("with one import on the second", imported, false, true)
	r.add(second, pinned)
	expect("after pinning", pinned, true, true)
	r.remove(first, pinned)
	expect("after another device has released the pin", pinned, false, false)
}
