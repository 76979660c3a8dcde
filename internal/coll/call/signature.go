package call

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/fold"
)

// SignatureSize is the length of a Signature.
const SignatureSize = 24

// Signature holds the arguments that all ranks must agree on, in the form in which they are sent.
// Its fields are, in little endian: count (8 bytes), type (4), operator (4), root (4), kind (1) and variant (1).
// Where all ranks know the counts, or the lengths of a group, their checksum stands in for the root.
type Signature [SignatureSize]byte

var order = binary.LittleEndian

// sign sets the call's signature.
func (c *Call) sign() {
	s := &c.Signature
	var elements uint64
	if c.Type != nil {
		elements = uint64(c.Type.ID)
	}
	if c.Kernel != nil {
		elements |= uint64(c.Kernel.ID) << 32
	}
	root := uint64(c.Root)
	if c.Kind.Shape().Lengths == coll.Known {
		root = uint64(c.Counts.checksum)
	} else if c.Group != nil {
		root = uint64(c.Group.checksum)
	}
	order.PutUint64(s[0:], uint64(c.Count))
	order.PutUint64(s[8:], elements)
	order.PutUint64(s[16:], root|uint64(c.Kind)<<32|uint64(c.Variant)<<40)
}

func (s *Signature) count() uint64    { return order.Uint64(s[0:]) }
func (s *Signature) typeID() uint32   { return order.Uint32(s[8:]) }
func (s *Signature) operator() uint32 { return order.Uint32(s[12:]) }
func (s *Signature) root() uint32     { return order.Uint32(s[16:]) }
func (s *Signature) name() string     { return nameOf(coll.Kind(s[20]), Variant(s[21])) }

// Mismatch returns the fault of a peer whose signature is not that of rank's call c.
func (c *Call) Mismatch(rank, peer int, theirs *Signature) *fault.Fault {
	mine := c.Signature
	field, show := fault.Root, func(s *Signature) string { return fmt.Sprint(s.root()) }
	switch {
	case mine.name() != theirs.name():
		field, show = fault.Collective, (*Signature).name
	case mine.typeID() != theirs.typeID():
		field, show = fault.Type, c.typeName
	case mine.count() != theirs.count():
		field, show = fault.Count, func(s *Signature) string { return fmt.Sprint(s.count()) }
	case mine.operator() != theirs.operator():
		field, show = fault.Operator, c.operatorName
	case c.Kind.Shape().Lengths == coll.Known || c.Group != nil:
		field, show = fault.Counts, func(s *Signature) string { return fmt.Sprintf("(checksum %08x)", s.root()) }
	}
	other := *theirs // a copy, so that theirs does not escape to the heap
	return fault.Mismatch(field, rank, show(&mine), peer, show(&other))
}

// WrongLength returns the fault of a peer that sends a block of another length than rank expects.
func WrongLength(rank, expected, peer, sent int) *fault.Fault {
	return fault.Mismatch(fault.Count, rank, strconv.Itoa(expected), peer, strconv.Itoa(sent))
}

// Describe returns the arguments that ranks must agree on, as text for a report.
func (c *Call) Describe() string {
	if c.Type == nil || c.Variant >= BcastValue {
		return ""
	}
	s, text := c.Kind.Shape(), c.element().Name
	if s.Lengths != coll.Private {
		text = fmt.Sprintf("%d %s", c.Signature.count(), text)
	}
	if c.Group != nil {
		text += fmt.Sprintf(" in %d buffers", len(c.Group.srcs))
	}
	if c.Kernel != nil {
		text += ", " + c.Kernel.Name
	}
	if s.Rooted() {
		text += fmt.Sprintf(", root %d", c.Root)
	}
	return text
}

// element returns the type that the caller has passed.
func (c *Call) element() *fold.Type {
	if c.Kernel != nil {
		return c.Kernel.Element
	}
	return c.Type
}

// firstHash is where the IDs of users' types and operators start. Only the rank that
// passed one knows its name.
const firstHash = 256

func (c *Call) typeName(s *Signature) string {
	switch id := s.typeID(); {
	case id < firstHash:
		return fold.Kind(id).String()
	case c.Type != nil && id == c.element().ID:
		return c.element().Name
	}
	return "(another, user-defined)"
}

func (c *Call) operatorName(s *Signature) string {
	switch id := s.operator(); {
	case id < firstHash:
		return fold.Code(id).String()
	case c.Kernel != nil && id == c.Kernel.ID:
		return fmt.Sprintf("%q", c.Kernel.Name)
	case c.Kernel != nil && c.Kernel.Scaled:
		return "(another factor, or a user-defined one)"
	}
	return "(another, user-defined)"
}
