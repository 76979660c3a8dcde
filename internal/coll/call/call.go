// Package call describes one rank's part in a collective, without element types, and
// says how two ranks' descriptions differ.
//
// Everything here is plain data. The caller of a collective owns its buffers.
package call

import (
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// Call is one rank's arguments.
type Call struct {
	Kind    coll.Kind
	Variant Variant
	// Type is nil for a barrier. If the kernel combines the parts of an element, Check changes it to the type of those.
	Type     *fold.Type
	Kernel   *fold.Kernel // nil unless the collective folds
	Root     int          // 0 where there is none
	Dst, Src offload.View
	Counts   *Counts // nil unless the blocks' lengths vary
	Group    *Group  // nil unless the call is Fused
	// Terms is nil unless the call is an ExactSum or an ExactDot. Its operand is then an exact.Sum, to which the
	// terms are added when its turn comes.
	Terms *offload.Terms

	// Check sets these. Count is the number of elements in a block. Where the lengths of blocks
	// vary, it is their sum if all ranks know them, and otherwise 0.
	Count     int
	InPlace   bool // Dst and Src have bytes in common
	Signature Signature

	// Seq is the collective's sequence number on its communicator, set when its turn comes.
	Seq uint64
	// Entry is its number in the flight recorder, or 0 if it has none yet.
	Entry uint64
	// HostOnly says that the rank would rather not use a device for the arithmetic, whatever the policy.
	HostOnly bool
	// Relay is set if a stream is held for the call, which must then not call the driver. Operands on a device
	// are in the relay's slabs, unless the rank has offered them to its neighbours.
	Relay *offload.Relay
	Offer []byte // what such a rank has offered, or nil
	// KeepsTurn says that the stream has yet to copy the result, so the caller ends the turn of a call that succeeds.
	KeepsTurn bool
	// Delegation is not nil if some ranks of this host stage the operands of the others. Such a call always has a Relay.
	Delegation *Delegation
}

// Variant tells apart the public calls that are one kind of collective. Its values are part of the protocol.
type Variant uint8

// The variants.
const (
	Plain Variant = iota
	Wide          // the kernel is wide
	Fused         // the operands are the buffers of a Group
	ExactSum
	ExactDot
	// Each of these is several collectives, of different kinds.
	BcastValue
	GatherValues
	AllgatherValues
	ScatterValues
	variants
)

var variantNames = [variants]string{
	Fused: "allreducemany", ExactSum: "exactsum", ExactDot: "exactdot",
	BcastValue: "bcastvalue", GatherValues: "gathervalues", AllgatherValues: "allgathervalues", ScatterValues: "scattervalues",
}

// String returns what errors call a variant that is one public call.
func (v Variant) String() string { return variantNames[v] }

// nameOf returns what errors call a variant of a collective.
func nameOf(kind coll.Kind, v Variant) string {
	switch {
	case v == Wide && kind == coll.Allreduce:
		return "allreducewide"
	case v == Wide:
		return "reducescatterwide"
	case v != Plain && v < variants:
		return v.String()
	}
	return kind.String()
}

// Name returns what errors call the collective.
func (c *Call) Name() string { return nameOf(c.Kind, c.Variant) }

// Delegation is the device memory that one rank's stream stages for its host, in a call that spans hosts. One rank stages all
// the sources of a subtree, and one all the destinations that get the same result.
type Delegation struct {
	Srcs, Dsts []offload.View // by the ranks' places on the host; those that another rank stages are empty
	Borrows    bool           // some are the memory of other ranks
	Exposed    bool           // another rank stages one of this rank's operands
}

// Counts holds the elements in each block of the operands that have a block for each rank.
type Counts struct {
	Dst, Src []int

	dstStarts, srcStarts []int // each has one more entry, for the end of the last block
	checksum             uint32
}

// SrcBlock returns the elements of the source that are for a rank.
func (c *Call) SrcBlock(rank int) (first, count int) {
	if s := c.Kind.Shape(); s.Lengths == coll.Equal || !s.SrcCut {
		return c.plainBlock(s, s.SrcCut, c.Src, rank)
	}
	return varied(c.Counts.srcStarts, rank)
}

// DstBlock returns the elements of the destination that come from a rank.
func (c *Call) DstBlock(rank int) (first, count int) {
	if s := c.Kind.Shape(); s.Lengths == coll.Equal || !s.DstCut {
		return c.plainBlock(s, s.DstCut, c.Dst, rank)
	}
	return varied(c.Counts.dstStarts, rank)
}

func (c *Call) plainBlock(s *coll.Shape, cut bool, v offload.View, rank int) (first, count int) {
	switch {
	case cut:
		return rank * c.Count, c.Count
	case s.Lengths == coll.Equal:
		return 0, c.Count
	}
	return 0, v.Size() / c.Type.Size
}

func varied(starts []int, rank int) (first, count int) {
	if len(starts) == 0 {
		return 0, 0 // this rank does not use the operand
	}
	return starts[rank], starts[rank+1] - starts[rank]
}

// Width returns the bytes of an element.
func (c *Call) Width() int {
	if c.Type == nil {
		return 0
	}
	return c.Type.Size
}

// ResultWidth returns the bytes of an element of the destination.
func (c *Call) ResultWidth() int {
	if c.Kernel == nil {
		return c.Width()
	}
	return c.Kernel.ResultSize
}

// ResultPart is Part for a destination, which may be wider than the source. That of a rank without a result stays empty.
func (c *Call) ResultPart(v offload.View, first, count int) offload.View {
	if v.Size() == 0 {
		return v
	}
	return v.Range(first*c.ResultWidth(), count*c.ResultWidth())
}

// Part returns some elements of an operand.
func (c *Call) Part(v offload.View, first, count int) offload.View {
	return v.Range(first*c.Type.Size, count*c.Type.Size)
}

// OnDevice reports whether either operand is in a device's memory.
func (c *Call) OnDevice() bool { return c.Src.OnDevice() || c.Dst.OnDevice() }

// Delivers reports whether a rank gets a result.
func (c *Call) Delivers(rank int) bool { return c.Kind.Shape().Gets(rank, c.Root) }

// Divisor returns how many ranks a rank's result is the average of.
func (c *Call) Divisor(rank, size int) int {
	switch c.Kind.Shape().Flow {
	case coll.Inclusive:
		return rank + 1
	case coll.Exclusive:
		return rank
	}
	return size
}

// Route says how a collective was carried out, in the values that the settings take.
type Route struct{ Transport, Algorithm, Operator string }

// CanRunOn reports whether d's kernels can do this rank's part without the host. It loads a defined operator if it
// can. d may be nil if the call has an operand.
func (c *Call) CanRunOn(d *offload.Device, policy *offload.Policy) bool {
	return d.Holds(c.Src) && d.Holds(c.Dst) && policy.AllowsDevice(c.Kernel) && d.CanLaunch(c.Kernel)
}
