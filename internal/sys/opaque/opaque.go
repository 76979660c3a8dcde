// Package opaque lets a public type hold an internal one without showing it in go doc, and lets the
// module's other packages convert between the two at no cost. It keeps no state.
//
// Invariant: a public type is a struct that embeds a Box, under an unexported alias, and has no other
// field that takes space. It therefore has the size and the layout of the value in the box.
package opaque

import "unsafe"

// Box holds the internal value of a public type.
type Box[T any] struct{ value T }

func (b *Box[T]) contents() *T { return &b.value }

// Public is satisfied by the pointer to a public type P that holds a T. It makes a conversion to any
// other type a compile error.
type Public[P, T any] interface {
	*P
	contents() *T
}

// Unwrap returns the internal value of a public one, or nil for nil.
func Unwrap[P, T any, Pointer Public[P, T]](p Pointer) *T { return (*T)(unsafe.Pointer(p)) }

// UnwrapAll returns the internal values of some public ones, in the same memory.
func UnwrapAll[P, T any, Pointer Public[P, T]](all []P) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(all))), len(all))
}

// Wrap returns an internal value as the public type P, or nil for nil.
func Wrap[P, T any, Pointer Public[P, T]](inner *T) *P { return (*P)(unsafe.Pointer(inner)) }

// WrapValue returns a copy of an internal value as the public type P.
func WrapValue[P, T any, Pointer Public[P, T]](inner T) P { return *(*P)(unsafe.Pointer(&inner)) }
