package driver

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

// A Capability is a part of the contract that a device may lack. The engine asks before it relies on one. The methods
// that need it return the error of Info.Require.
type Capability uint8

// The capabilities.
const (
	// Sharing is Export and Import. Ranks of one process need neither.
	Sharing Capability = iota
	// Capture is BeginCapture, EndCapture and Launch.
	Capture
	// Managed is ManagedMemory, with Advise and Prefetch.
	Managed
	// Pinning is Pin.
	Pinning
	// Wrapping says that Lookup finds what other libraries have allocated.
	Wrapping
	// MemoryQuery is FreeMemory.
	MemoryQuery
	// StreamQuery says that Stream.Done also covers work that others have queued through the Handle. An event always does.
	StreamQuery
	// DeviceWaits says how a stream is held. With it, the device itself stores and reads the words of Signal and Await.
	// Without it the host does so, in Device.Poll.
	DeviceWaits
	// Flags is Stream.Flags.
	Flags
	// Guards is Stream.Guarded.
	Guards
	// Precompiled is LoadBuiltIn. A device without it builds each kernel when that is first used, which never waits for held streams.
	Precompiled
	// Float64 is IEEE 754 arithmetic on float64.
	Float64
	// Subnormals says that float32 arithmetic has subnormal numbers, infinities and NaNs, and rounds to nearest.
	Subnormals
	// Division says that quotients and square roots of float32 are correctly rounded.
	Division

	// Capabilities is how many there are.
	Capabilities
)

func (c Capability) String() string {
	return [Capabilities]string{
		Sharing: "sharing between processes", Capture: "graphs", Managed: "managed memory", Pinning: "pinning of existing memory",
		Wrapping: "wrapping of other libraries' memory", MemoryQuery: "a count of free memory", StreamQuery: "queries of streams",
		DeviceWaits: "waits for words of memory", Flags: "waits for 64-bit words", Guards: "guarded kernels", Precompiled: "precompiled kernels",
		Float64: "exact float64 arithmetic", Subnormals: "exact float32 arithmetic", Division: "exact float32 division",
	}[c]
}

// Has reports whether the device has a capability.
func (i *Info) Has(c Capability) bool { return i.Lacks[c] == "" }

// Require returns an error that matches ErrUnsupported, and gives the reason, unless the device has all the capabilities.
func (i *Info) Require(all ...Capability) error {
	for _, c := range all {
		if !i.Has(c) {
			return fmt.Errorf("%s:%d lacks %v, since %s: %w", i.Backend, i.Index, c, i.Lacks[c], ErrUnsupported)
		}
	}
	return nil
}

// Computes is Require for what a device needs to give the host's bits for an operator. Exact sums need nothing.
func (i *Info) Computes(k *fold.Kernel) error {
	for _, c := range [...]Capability{Float64, Subnormals, Division} {
		if !i.Has(c) && needs(k, c) {
			return fmt.Errorf("operator %s on %s: %w", k.Name, k.Type.Name, i.Require(c))
		}
	}
	return nil
}

func needs(k *fold.Kernel, c Capability) bool {
	if p := k.Program; p != nil {
		return slices.ContainsFunc(p.Steps, func(s ir.Step) bool { return stepNeeds(s, c) })
	}
	switch k.Type.Kind {
	case fold.Float64, fold.Complex128, fold.LocFloat64:
		return c == Float64
	case fold.Float32, fold.Complex64, fold.LocFloat32, fold.Float16, fold.BFloat16, fold.Float8E4M3, fold.Float8E5M2:
		return c == Subnormals || c == Division && k.Code == fold.Avg && !k.Scaled
	}
	return false
}

func stepNeeds(s ir.Step, c Capability) bool {
	switch {
	case s.Type.Class != ir.Float:
		return false
	case s.Type.Size == 8:
		return c == Float64
	}
	return c == Subnormals || c == Division && (s.Op == ir.Div || s.Op == ir.Sqrt)
}

// Tuning has the figures of a back end that the engine cannot measure in one process. Each is zero if it is unknown, or does not apply.
type Tuning struct {
	// Switch is the seconds that the GPU takes to go from one process's work to another's.
	Switch float64
	// SwitchRemedy tells a user how to avoid those switches.
	SwitchRemedy string
	// SmallUpload is the size below which a copy to the device needs such a switch, as a kernel does.
	SmallUpload int
	// ShortMove is the longest copy that the host sees done sooner by a Move than by a Copy, because of its notice.
	ShortMove int
}

// The Switch and the SmallUpload of NVIDIA's driver, which serves both CUDA and OpenCL, as measured on an H100.
const (
	NVIDIASwitch      = 120e-6
	NVIDIASmallUpload = 32 << 10 // the driver copies less than this through the compute engine
)
