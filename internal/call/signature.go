package call

import (
	"encoding/binary"
	"fmt"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
)

// SignatureSize is the length of a Signature.
const SignatureSize = 24

// Signature holds what all ranks must agree on, as it travels. Its fields are, in little
// endian: count (8 bytes), type (4), operator (4), root (4) and kind (4).
type Signature [SignatureSize]byte

var order = binary.LittleEndian

// Sign writes the call's signature to s.
func (c *Call) Sign(s *Signature) {
	var kernel uint64
	if c.Kernel != nil {
		kernel = uint64(c.Kernel.Type.ID) | uint64(c.Kernel.ID)<<32
	}
	order.PutUint64(s[0:], uint64(c.Count))
	order.PutUint64(s[8:], kernel)
	order.PutUint64(s[16:], uint64(c.Root)|uint64(c.Kind)<<32)
}

func (s *Signature) count() uint64    { return order.Uint64(s[0:]) }
func (s *Signature) typeID() uint32   { return order.Uint32(s[8:]) }
func (s *Signature) operator() uint32 { return order.Uint32(s[12:]) }
func (s *Signature) root() uint32     { return order.Uint32(s[16:]) }
func (s *Signature) kind() Kind       { return Kind(s[20]) }

// Mismatch returns the fault of a peer whose signature is not that of rank's call c.
func (c *Call) Mismatch(rank, peer int, theirs *Signature) *fault.Fault {
	var mine Signature
	c.Sign(&mine)
	a, b := &mine, theirs
	if peer > rank {
		a, b, rank, peer = b, a, peer, rank
	}
	var difference string
	switch {
	case a.kind() != b.kind():
		difference = fmt.Sprintf("rank %d called %v, rank %d called %v", rank, a.kind(), peer, b.kind())
	case a.typeID() != b.typeID():
		difference = fmt.Sprintf("rank %d passed type %s, rank %d passed %s", rank, c.typeName(a), peer, c.typeName(b))
	case a.count() != b.count():
		difference = fmt.Sprintf("rank %d passed %d elements, rank %d passed %d", rank, a.count(), peer, b.count())
	case a.operator() != b.operator():
		difference = fmt.Sprintf("rank %d passed operator %s, rank %d passed %s", rank, c.operatorName(a), peer, c.operatorName(b))
	default:
		difference = fmt.Sprintf("rank %d passed root %d, rank %d passed %d", rank, a.root(), peer, b.root())
	}
	return fault.Mismatch(rank, difference)
}

// firstHash is where the IDs of users' types and operators start. Only the rank that
// passed one knows its name.
const firstHash = 256

func (c *Call) typeName(s *Signature) string {
	switch id := s.typeID(); {
	case id < firstHash:
		return fold.Kind(id).String()
	case c.Kernel != nil && id == c.Kernel.Type.ID:
		return c.Kernel.Type.Name
	}
	return "(one of its own)"
}

func (c *Call) operatorName(s *Signature) string {
	switch id := s.operator(); {
	case id < firstHash:
		return fold.Code(id).String()
	case c.Kernel != nil && id == c.Kernel.ID:
		return fmt.Sprintf("%q", c.Kernel.Name)
	}
	return "(one of its own)"
}
