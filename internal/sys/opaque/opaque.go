// Package opaque lets a public type hold an internal one without showing it in go doc, and
// lets the module's other packages convert between the two at no cost.
//
// Invariant: a public type is a struct whose only field is an embedded Box, under an
// unexported alias. It therefore has the size and the layout of the value in the box.
package opaque

import "unsafe"

// Box holds the internal value of a public type.
type Box[T any] struct{ value T }

func (b *Box[T]) inner() *T { return &b.value }

// Public is a pointer to a public type P that holds a T.
type Public[P, T any] interface {
	*P
	inner() *T
}

// Unwrap returns the internal value of a public one, or nil for nil.
func Unwrap[P, T any, Pointer Public[P, T]](p Pointer) *T { return (*T)(unsafe.Pointer(p)) }

// Wrap returns an internal value as the public type P, or nil for nil.
func Wrap[P, T any, Pointer Public[P, T]](inner *T) *P { return (*P)(unsafe.Pointer(inner)) }
