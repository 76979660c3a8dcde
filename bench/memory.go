package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// memory is a kind of memory for operands.
type memory string

const (
	hostMemory    memory = "host"   // an ordinary slice
	sharedMemory  memory = "shared" // from comm.Alloc
	deviceMemory  memory = "device"
	pinnedMemory  memory = "pinned"
	managedMemory memory = "managed"
	poolMemory    memory = "pool"   // from accel.AllocAsync
	mappedMemory  memory = "mapped" // device memory that cannot be exported, as from cuMemMap
)

var allMemories = []memory{hostMemory, sharedMemory, deviceMemory, pinnedMemory, managedMemory, poolMemory, mappedMemory}

func (m memory) needsDevice() bool { return m != hostMemory && m != sharedMemory }

// An arena allocates operands, and frees them together.
type arena struct {
	comm   *comm.Comm    // for shared memory
	device *accel.Device // for the kinds that need one
	held   []accel.Buffer[byte]
	open   []io.Closer // plans and graphs that use them
	pool   pool        // holds the operands in pool memory
}

func (a *arena) alloc(m memory, size int) (offload.View, error) {
	var b accel.Buffer[byte]
	var err error
	switch m {
	case hostMemory:
		b = accel.Host(pageAligned(size))
	case sharedMemory:
		b, err = comm.Alloc[byte](a.comm, size)
	case deviceMemory:
		b, err = accel.Alloc[byte](a.device, size)
	case pinnedMemory:
		b, err = accel.AllocPinned[byte](a.device, size)
	case managedMemory:
		b, err = accel.AllocManaged[byte](a.device, size)
	case mappedMemory:
		var v offload.View
		v, err = opaque.Unwrap(a.device).AllocUnshared(size)
		b = bufferOf[byte](v)
	case poolMemory:
		return a.pool.allocNow(a.device, size)
	}
	if err != nil {
		return offload.View{}, err
	}
	a.held = append(a.held, b)
	return *opaque.Unwrap(&b), nil
}

// source returns an operand that holds the given source's input.
func (a *arena) source(m memory, size int, k *fold.Kernel, source int) (offload.View, error) {
	v, err := a.alloc(m, size)
	if err != nil {
		return v, err
	}
	return v, load(v, input(k, source))
}

// destination returns an operand that holds no result.
func (a *arena) destination(m memory, size int) (offload.View, error) {
	v, err := a.alloc(m, size)
	if err != nil {
		return v, err
	}
	return v, overwrite(v, poison)
}

// loopToTime returns the loop to time, given the arguments of the checked call. In pool memory it
// frees that call's operands, and every call of the loop gets new ones from lay.
func (a *arena) loopToTime(ctx context.Context, m memory, lay layout, args call, loopOf func(call) loop) (loop, error) {
	if m == poolMemory {
		return a.pool.renewing(ctx, lay, args, loopOf)
	}
	return loopOf(args), nil
}

// freeInto frees all operands, and joins any error from that to *err.
func (a *arena) freeInto(err *error) {
	for _, c := range slices.Backward(a.open) {
		*err = errors.Join(*err, c.Close())
	}
	for _, b := range a.held {
		*err = errors.Join(*err, b.Free())
	}
	a.held, a.open = nil, nil
	*err = errors.Join(*err, a.pool.free())
}

// pageAligned returns Go memory that is aligned as the peers' operands are.
func pageAligned(size int) []byte {
	const page = 4096
	s := make([]byte, size+page)
	return s[-uintptr(unsafe.Pointer(&s[0]))%page:][:size]
}

// A deviceName says which device to open.
type deviceName struct {
	backend string
	index   int // or byRank
}

// byRank assigns the devices to the ranks round-robin.
const byRank = -1

const deviceUsage = "cuda, opencl or emu, with :index for another than the first"

var backends = map[string]struct {
	open  func(index int) (*accel.Device, error)
	count func() (int, error)
}{
	"cuda":   {cuda.Open, cuda.Count},
	"opencl": {opencl.Open, opencl.Count},
	"emu":    {emu.Open, emu.Count},
}

func parseDevice(text string) (deviceName, error) {
	backend, suffix, indexed := strings.Cut(text, ":")
	if _, ok := backends[backend]; ok {
		switch index, err := strconv.Atoi(suffix); {
		case !indexed:
			return deviceName{backend, 0}, nil
		case suffix == "rank":
			return deviceName{backend, byRank}, nil
		case err == nil && index >= 0:
			return deviceName{backend, index}, nil
		}
	}
	return deviceName{}, fmt.Errorf("%q is not a device, such as cuda, cuda:1, cuda:rank, opencl or emu", text)
}

func (d deviceName) open(rank int) (*accel.Device, error) {
	backend := backends[d.backend]
	if d.index != byRank {
		return backend.open(d.index)
	}
	n, err := backend.count()
	if err != nil {
		return nil, err
	}
	return backend.open(rank % n)
}
