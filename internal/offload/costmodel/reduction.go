package costmodel

import (
	"fmt"
	"strings"

	"github.com/gompirun/gompi/internal/fold"
)

// Place is where an operand lives, as one device sees it.
type Place uint8

// The places.
const (
	Pageable Place = iota // host memory that the device cannot reach
	Pinned                // host memory that it can
	Resident              // its own memory, a reachable peer's, or managed memory
	Foreign               // the memory of a device that it cannot reach
	Places
)

// PlaceCounts counts operands by place.
type PlaceCounts [Places]int

func (t PlaceCounts) String() string {
	var parts []string
	for place, name := range [Places]string{"pageable", "pinned", "device", "other-device"} {
		if t[place] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", t[place], name))
		}
	}
	return strings.Join(parts, ", ")
}

func (t PlaceCounts) total() int { return t[Pageable] + t[Pinned] + t[Resident] + t[Foreign] }

// Medium says how the operands of a reduction are brought together.
type Medium uint8

// The media.
const (
	Local Medium = iota // one process has all the operands
	Board               // all ranks are neighbours, and exchange data through their board
	Links               // ranks exchange data as messages over their links
)

func (m Medium) String() string { return [...]string{"local", "board", "links"}[m] }

// Reduction is one rank's part in a reduction.
type Reduction struct {
	Kernel     *fold.Kernel
	Bytes      int // of each source
	Srcs, Dsts PlaceCounts
	Medium     Medium
	Rates      Rates // set for a defined operator; Estimate looks up those of a built-in one

	// Factors is 1 for a local exact sum and 2 for one of products, and otherwise 0. Kernel is then the Sum
	// of the elements' type, and there are no destinations.
	Factors int

	// Of the Resident operands of a local fold, those that are in a peer's memory.
	PeerSrcs, PeerDsts int

	// The rest is unused if the medium is Local.
	Ranks        int
	Unexportable int  // Resident operands that other processes cannot map
	Sharers      int  // the ranks on this rank's GPU, itself included
	Isolated     bool // the neighbours can map none of the device's memory, so all that they exchange is staged in pinned memory

	// If the GPU runs the work of one of those ranks at a time, Switch is the time in which it goes to another. A
	// copy to the device needs that too if it has fewer than SmallUpload bytes.
	Switch      float64
	SmallUpload int

	// These are for the medium Links.
	Neighbours int // the other ranks that messages reach through shared memory
	Slab       int // how many bytes go to one rank in one step
	Network    Network
}

// Network is what the job has measured between its hosts. It is zero if all ranks are neighbours.
type Network struct {
	Latency float64 // the seconds that a short message takes
	Byte    float64 // and that each further byte does
}

// Rates are the speeds of one operator, in the units of Table.HostRate and Table.DeviceRate.
type Rates struct{ Host, Device float64 }

// HasDeviceOperand reports whether any operand is in some device's memory.
func (m Reduction) HasDeviceOperand() bool {
	return m.Srcs[Resident]+m.Srcs[Foreign]+m.Dsts[Resident]+m.Dsts[Foreign] > 0
}

// Costs are the times that a message takes on the host side and on the device side.
type Costs struct{ Host, Device float64 }

// The sizes of the pieces into which a message is cut. The estimates depend on them.
const (
	minSlab = 256 << 10
	maxSlab = 4 << 20

	// ParallelFrom is the size from which a copy or fold on the host uses several threads.
	ParallelFrom = 512 << 10
	// Chunk is how much of a vector neighbours stage on the host at a time, and DeviceChunk how much
	// on the device, where each step costs a kernel and a round.
	Chunk       = 8 << 20
	DeviceChunk = 16 << 20
	// neighbourSlab is the Slab of a schedule among a few neighbours.
	neighbourSlab = 512 << 10
)

// SlabSize returns the size of the slabs that stage this many bytes: small enough that
// the pipeline fills soon, large enough that its steps cost little.
func SlabSize(staged int) int { return min(max(staged/4, minSlab), maxSlab) }
