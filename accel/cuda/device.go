package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/numa"
)

const backend = "cuda"

// Values of CUdevice_attribute.
const (
	attrMultiprocessors  = 16
	attrComputeMode      = 20
	attrPCIBus           = 33
	attrPCIDevice        = 34
	attrMemoryKilohertz  = 36
	attrMemoryBusBits    = 37
	attrPCIDomain        = 50
	attrCapabilityMajor  = 75
	attrCapabilityMinor  = 76
	attrConcurrentAccess = 89
	attrReadOnlyPinning  = 113
	attr64BitMemoryOps   = 122
	attrMPS              = 133 // older drivers do not know it
)

// Values of CUcomputemode.
const (
	modeProhibited = 2
	modeExclusive  = 3
)

// oldestCapability is that of the PTX in the images, as 10*major + minor.
const oldestCapability = 75

// tuning has been measured on an H100.
var tuning = driver.Tuning{
	Switch: driver.NVIDIASwitch, SwitchRemedy: "start them with gompirun --mps, or give each a GPU of its own",
	SmallUpload: driver.NVIDIASmallUpload,
	ShortMove:   8 << 20,
}

// A device implements driver.Device on a GPU's primary context.
type device struct {
	info             driver.Info
	handle           uintptr // CUdevice
	context          uintptr
	readOnlyPinning  bool
	concurrentAccess bool // to managed memory, by the GPU and the host
	node             int  // the NUMA node that it is attached to, or -1
	kernels          loader
	defined          compiler
	multiprocessors  int
	modules          sync.Map // the *Module of each user's image that is loaded
	temporaries      temporaries
	tables           tables
	notices          notices
	reached          sync.Map // *device to bool
}

func openDevice(index int) (driver.Device, error) {
	v, err := loadDriver()
	if err != nil {
		return nil, err
	}
	n, err := countDevices()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= n {
		return nil, fmt.Errorf("cuda: device %d was asked for, and this process sees %d: %w", index, n, driver.ErrNoDevice)
	}
	d := &device{info: driver.Info{Backend: backend, Index: index, Driver: v.String(), Tuning: tuning}}
	c := begin(noContext)
	d.handle = c.create(cuDeviceGet, uintptr(index))
	d.describe(c)
	mode := d.attribute(c, attrComputeMode)
	if c.err == nil {
		d.context = c.create(cuDevicePrimaryCtxRetain, d.handle)
		c.err = explainMode(mode, !d.info.TimeSliced, c.err)
	}
	if err := c.end(); err != nil {
		return nil, fmt.Errorf("cuda: opening device %d: %w", index, err)
	}
	if err := d.prepareMoves(); err != nil {
		_ = d.Close() // the first failure says more
		return nil, fmt.Errorf("cuda: opening device %d: %w", index, err)
	}
	return d, nil
}

// explainMode says what to do about a failure to get a context, if the GPU's compute mode is its cause.
func explainMode(mode int, mps bool, err error) error {
	switch {
	case err != nil && mode == modeExclusive && !mps:
		return fmt.Errorf("the GPU is in exclusive-process mode, and another process has it: "+
			"give each rank a GPU of its own, or share it with gompirun --mps (%w): %w", err, driver.ErrNoDevice)
	case err != nil && mode == modeProhibited:
		return fmt.Errorf("the GPU's compute mode prohibits its use: choose another with CUDA_VISIBLE_DEVICES (%w): %w", err, driver.ErrNoDevice)
	}
	return err
}

func (d *device) prepareMoves() error {
	if err := d.loadFirstImage(); err != nil {
		return err
	}
	words, err := d.Alloc(driver.PinnedMemory, noticeSlots*cacheLine)
	if err == nil {
		d.notices.init(words)
	}
	return err
}

// loadFirstImage loads the smallest image. All are compiled alike, so a driver that takes it takes the others.
func (d *device) loadFirstImage() error {
	c := begin(d.context)
	for _, e := range moveEntries {
		d.kernels.function(c, e)
	}
	err := c.end()
	if err == nil || errors.Is(err, driver.ErrOutOfMemory) {
		return err
	}
	return fmt.Errorf("the driver, which supports CUDA %s, cannot load the kernels on %s. A GPU that they have no machine code for "+
		"needs a driver for CUDA 12.9 or later, with its PTX compiler enabled (%w): %w", d.info.Driver, d.info.Name, err, driver.ErrNoDevice)
}

func (d *device) attribute(c *call, which uintptr) int {
	return int(c.create(cuDeviceGetAttribute, which, d.handle))
}

// describe reads the device's properties, and fails if it is too old.
func (d *device) describe(c *call) {
	var name [256]byte
	c.do(cuDeviceGetName, pin(c, &name), uintptr(len(name)), d.handle)
	text, _, _ := bytes.Cut(name[:], []byte{0})
	d.info.Name = string(text)
	var uuid driver.UUID
	c.do(cuDeviceGetUUID, pin(c, &uuid), d.handle)
	d.info.UUID = uuid
	d.info.Memory = int64(c.create(cuDeviceTotalMem, d.handle))
	// The memory transfers twice in each cycle.
	transfers := 2e3 * float64(d.attribute(c, attrMemoryKilohertz))
	d.info.PeakBandwidth = transfers * float64(d.attribute(c, attrMemoryBusBits)) / 8
	d.readOnlyPinning = d.attribute(c, attrReadOnlyPinning) != 0
	if d.attribute(c, attr64BitMemoryOps) == 0 {
		d.info.Lacks[driver.Flags] = "the GPU or its driver has no 64-bit stream memory operations"
	}
	d.concurrentAccess = d.attribute(c, attrConcurrentAccess) != 0
	c.out[0] = 0
	mps := c.try(cuDeviceGetAttribute, ref(&c.out[0]), attrMPS, d.handle) == success && c.out[0] != 0
	d.info.TimeSliced = !mps
	d.multiprocessors = d.attribute(c, attrMultiprocessors)
	pci := fmt.Sprintf("%04x:%02x:%02x.0", d.attribute(c, attrPCIDomain), d.attribute(c, attrPCIBus), d.attribute(c, attrPCIDevice))
	d.node = numa.OfDevice(os.DirFS("/"), pci)

	major, minor := d.attribute(c, attrCapabilityMajor), d.attribute(c, attrCapabilityMinor)
	if 10*major+minor < oldestCapability {
		c.fail(fmt.Errorf("%s has compute capability %d.%d, and %d.%d or later is needed: %w",
			d.info.Name, major, minor, oldestCapability/10, oldestCapability%10, driver.ErrNoDevice))
	}
}

func (d *device) Info() driver.Info { return d.info }

// Poll has nothing to do, since the GPU waits for words itself.
func (d *device) Poll(driver.Addr) {}

func (d *device) FreeMemory() (int64, error) {
	c := begin(d.context)
	free := c.create(cuMemGetInfo, ref(&c.out[1]))
	return int64(free), c.end()
}

func (d *device) Close() error {
	c := begin(d.context)
	c.do(cuCtxSynchronize) // closed streams may still be running kernels
	d.kernels.unload(c)
	d.defined.unload(c)
	for m := range d.modules.Range {
		m.(*Module).unload(c)
	}
	d.temporaries.free(c)
	d.tables.free(c)
	if words := d.notices.memory.Host; words != nil {
		c.cleanup(cuMemFreeHost, uintptr(words))
	}
	err := c.end()
	released := run(noContext, cuDevicePrimaryCtxRelease, d.handle)
	if err == nil {
		return released
	}
	return err
}
