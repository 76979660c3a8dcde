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

// Set copies a signature in the pieces in which it has been written. A wider load would have to wait for those stores.
func (s *Signature) Set(from *Signature) {
	order.PutUint64(s[0:], order.Uint64(from[0:]))
	order.PutUint64(s[8:], order.Uint64(from[8:]))
	order.PutUint64(s[16:], order.Uint64(from[16:]))
}

// BareSignature returns a signature that has only the name of a call, which need not have been checked.
func (c *Call) BareSignature() Signature { return Signature{20: byte(c.Kind), 21: byte(c.Variant)} }

func (s *Signature) count() uint64    { return order.Uint64(s[0:]) }
func (s *Signature) typeID() uint32   { return order.Uint32(s[8:]) }
func (s *Signature) operator() uint32 { return order.Uint32(s[12:]) }
func (s *Signature) root() uint32     { return order.Uint32(s[16:]) }
func (s *Signature) kind() coll.Kind  { return coll.Kind(s[20]) }
func (s *Signature) variant() Variant { return Variant(s[21]) }

// Name returns what errors call the collective.
func (s *Signature) Name() string { return nameOf(s.kind(), s.variant()) }

// Mismatch returns the fault of a peer whose signature is not that of rank's call c.
func (c *Call) Mismatch(rank, peer int, theirs *Signature) *fault.Fault {
	mine := c.Signature
	field, show := fault.Root, func(s *Signature) string { return fmt.Sprint(s.root()) }
	switch {
	case mine.Name() != theirs.Name():
		field, show = fault.Collective, (*Signature).Name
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
	if c.Type == nil {
		return ""
	}
	element, operator := c.Names()
	if c.Group != nil {
		element += fmt.Sprintf(" in %d buffers", len(c.Group.srcs))
	}
	return c.Signature.describe(element, operator)
}

// Names returns those of the call's element type and operator. Each is empty if there is none.
func (c *Call) Names() (element, operator string) {
	if c.Type != nil && c.Signature.hasProgramsArguments() {
		element = c.element().Name
	}
	if c.Kernel != nil {
		operator = c.Kernel.Name
	}
	return element, operator
}

// Describe is Call.Describe without the call, which alone knows the names of a user's type and operator.
func (s *Signature) Describe() string {
	if s.kind() == 0 || s.kind() >= coll.Kinds || s.kind() == coll.Barrier || s.variant() == ExactSum || s.variant() == ExactDot {
		return ""
	}
	element, operator := fmt.Sprintf("of type %08x", s.typeID()), ""
	if id := s.typeID(); id < firstHash {
		element = fold.Kind(id).String()
	}
	if id := s.operator(); id >= firstHash {
		operator = fmt.Sprintf("operator %08x", id)
	} else if s.kind().Shape().Folds {
		operator = fold.Code(id).String()
	}
	if s.kind().Shape().Lengths == coll.Known || s.variant() == Fused {
		element += fmt.Sprintf(", lengths %08x", s.root())
	}
	return s.describe(element, operator)
}

// hasProgramsArguments is false for a collective that the library makes on behalf of another call.
func (s *Signature) hasProgramsArguments() bool {
	return s.variant() < BcastValue && s.kind() != coll.Split && s.kind() != coll.Bind
}

func (s *Signature) describe(element, operator string) string {
	shape, text := s.kind().Shape(), element
	if !s.hasProgramsArguments() {
		return ""
	}
	if shape.Lengths != coll.Private {
		text = fmt.Sprintf("%d %s", s.count(), text)
	}
	if operator != "" {
		text += ", " + operator
	}
	if shape.Rooted() {
		text += fmt.Sprintf(", root %d", s.root())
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
