package opencl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Values of cl_device_info.
const (
	infoType           = 0x1000
	infoVendor         = 0x1001
	infoComputeUnits   = 0x1002
	infoMaxGroupSize   = 0x1004
	infoAddressBits    = 0x100d
	infoMaxAllocation  = 0x1010
	infoFloat32        = 0x101b
	infoMemory         = 0x101f
	infoLittleEndian   = 0x1026
	infoAvailable      = 0x1027
	infoHasCompiler    = 0x1028
	infoName           = 0x102b
	infoDriverVersion  = 0x102d
	infoProfile        = 0x102e
	infoVersion        = 0x102f
	infoExtensions     = 0x1030
	infoFloat64        = 0x1032
	infoUnifiedMemory  = 0x1035
	infoSVM            = 0x1053
	infoUUID           = 0x106a
	infoTopologyAMD    = 0x4037
	infoPCIBus         = 0x410f
	infoHostUSM        = 0x4190
	infoDeviceUSM      = 0x4191
	infoSingleShareUSM = 0x4192
)

// Bits of the answers.
const (
	typeCPU       = 1 << 1
	svmCoarse     = 1 << 0
	usmAccess     = 1 << 0
	fpIEEE        = 1<<0 | 1<<1 | 1<<2 // subnormals, infinities and NaNs, and rounding to nearest
	fpExactDivide = 1 << 7
)

// intel is that vendor's number in PCI.
const intel = 0x8086

// hardware is what a runtime says of a device.
type hardware struct {
	platform, handle        uintptr
	name, driver, version   string
	uuid                    driver.UUID
	vendor                  uint32
	isCPU, sharesHostMemory bool
	computeUnits, maxGroup  int
	memory, maxAllocation   int64
	hasUSM, hasSharedUSM    bool
	isNVIDIAs               bool    // the runtime, and not only the GPU
	float32, float64        uintptr // their cl_device_fp_config
}

// describe returns why a device cannot be used, if so, and its name in any case. ordinal is its place in its platform.
func describe(platform uintptr, platformName string, handle uintptr, ordinal int) (*hardware, error) {
	c := begin()
	number := func(which uintptr) uintptr { return c.number(clGetDeviceInfo, handle, which) }
	text := func(which uintptr) string { return c.text(clGetDeviceInfo, handle, which) }
	h := &hardware{
		platform: platform, handle: handle, name: text(infoName), driver: platformName + " " + text(infoDriverVersion), version: text(infoVersion),
		vendor: uint32(number(infoVendor)), isCPU: number(infoType)&typeCPU != 0, sharesHostMemory: number(infoUnifiedMemory) != 0,
		computeUnits: int(number(infoComputeUnits)), maxGroup: int(number(infoMaxGroupSize)),
		memory: int64(number(infoMemory)), maxAllocation: int64(number(infoMaxAllocation)), float32: number(infoFloat32),
	}
	extensions := strings.Fields(text(infoExtensions))
	h.isNVIDIAs = slices.Contains(extensions, "cl_nv_compiler_options")
	if slices.Contains(extensions, "cl_khr_fp64") {
		h.float64 = number(infoFloat64)
	}
	if slices.Contains(extensions, "cl_intel_unified_shared_memory") {
		h.hasUSM = number(infoHostUSM)&number(infoDeviceUSM)&usmAccess != 0
		h.hasSharedUSM = h.hasUSM && number(infoSingleShareUSM)&usmAccess != 0
	}
	h.uuid = identify(fmt.Sprint(platformName, h.name), ordinal, extensions, func(which uintptr) []byte { return c.bytes(clGetDeviceInfo, handle, which) })
	switch {
	case number(infoAvailable) == 0 || number(infoHasCompiler) == 0:
		c.fail(errors.New("it is not available, or has no compiler"))
	case !h.hasUSM && (strings.HasPrefix(h.version, "OpenCL 1.") || number(infoSVM)&svmCoarse == 0):
		c.fail(errors.New("it has neither unified shared memory nor shared virtual memory"))
	case number(infoAddressBits) != 64 || number(infoLittleEndian) == 0 || text(infoProfile) != "FULL_PROFILE":
		c.fail(errors.New("it is not a little-endian device of the full profile with 64-bit addresses"))
	}
	return h, c.end()
}

// identify returns a device's UUID, or makes one. The ordinal is the last resort for that, since a process that is shown one GPU
// of several finds it in the first place, whichever it is.
func identify(name string, ordinal int, extensions []string, query func(which uintptr) []byte) (id driver.UUID) {
	const pciAddressAt = 21 // in a cl_device_topology_amd, whose earlier bytes may be undefined
	place := fmt.Append(nil, ordinal)
	switch {
	case slices.Contains(extensions, "cl_khr_device_uuid"):
		copy(id[:], query(infoUUID))
		return id
	case slices.Contains(extensions, "cl_khr_pci_bus_info"):
		place = query(infoPCIBus)
	case slices.Contains(extensions, "cl_amd_device_attribute_query"):
		topology := query(infoTopologyAMD)
		place = topology[min(pciAddressAt, len(topology)):]
	}
	sum := sha256.Sum256(append([]byte(name), place...))
	return driver.UUID(sum[:])
}

// lacks returns the reason for each capability that the device does not have.
func (h *hardware) lacks() (reasons [driver.Capabilities]string) {
	const heldByEvents = "OpenCL holds a queue only with an event, which the host sets"
	reasons = [driver.Capabilities]string{
		driver.Sharing:     "OpenCL has no handles for another process's memory",
		driver.Capture:     "OpenCL cannot record a queue's waits for the host",
		driver.Pinning:     "OpenCL pins only what it allocates (use accel.AllocPinned)",
		driver.MemoryQuery: "OpenCL does not tell what other processes have allocated",
		driver.StreamQuery: "OpenCL reports the progress of events alone",
		driver.DeviceWaits: heldByEvents,
		driver.Flags:       heldByEvents,
		driver.Guards:      "OpenCL does not let a running kernel see the host's stores",
		driver.Precompiled: "an OpenCL runtime compiles for its own devices",
	}
	for c, lack := range map[driver.Capability]struct {
		applies bool
		reason  string
	}{
		driver.Managed:    {!h.hasSharedUSM, "its runtime has no shared allocations of Intel's unified shared memory"},
		driver.Wrapping:   {!h.hasUSM, "its runtime cannot tell the bounds of a pointer without Intel's unified shared memory"},
		driver.Float64:    {h.float64&fpIEEE != fpIEEE, "its runtime reports none"},
		driver.Subnormals: {h.float32&fpIEEE != fpIEEE, "its runtime reports no subnormals, infinities or rounding to nearest"},
		driver.Division:   {h.float32&fpExactDivide == 0, "its runtime does not round quotients and square roots correctly"},
	} {
		if lack.applies {
			reasons[c] = lack.reason
		}
	}
	if h.hasSharedUSM && h.vendor == intel && !h.isCPU && !h.sharesHostMemory && !migratesOnFaults() {
		reasons[driver.Managed] = "another runtime has replaced the signal handler with which Intel's driver migrates it (have OCL_ICD_VENDORS name Intel's alone)"
	}
	return reasons
}

// tuning is known only for NVIDIA's runtime, where the same driver switches between processes as under CUDA.
func (h *hardware) tuning() driver.Tuning {
	if !h.isNVIDIAs {
		return driver.Tuning{}
	}
	return driver.Tuning{Switch: driver.NVIDIASwitch, SwitchRemedy: "give each a GPU of its own", SmallUpload: driver.NVIDIASmallUpload}
}

// generator returns the shape of launches that suits the device. A CPU runs a work-group on one thread, and starts each slowly.
func (h *hardware) generator() clc.Generator {
	if h.isCPU {
		return clc.Generator{GroupSize: 1, Span: 4096}
	}
	size := min(256, h.maxGroup)
	return clc.Generator{GroupSize: size, Span: size, ForNVIDIA: h.isNVIDIAs}
}
