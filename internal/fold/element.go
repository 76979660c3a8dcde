package fold

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/minifloat"
)

// builtInKernels returns the kernels of the built-in operators on the Go type t, which typ describes.
func builtInKernels(t reflect.Type, typ *Type) [User]*Kernel {
	on := func(scalar reflect.Type, kind Kind) [User]*Kernel {
		own := &Type{Kind: kind, Size: int(scalar.Size()), Name: scalar.String(), ID: uint32(kind)}
		switch {
		case scalar != t: // it matches any type that has as many scalars of that kind
			return kernelsFor(own, &Type{Size: typ.Size, Name: typ.Name, ID: hashID(fmt.Sprint(kind, "/", typ.Size))})
		case kind == typ.Kind:
			return kernelsFor(typ, typ)
		}
		return kernelsFor(own, own)
	}
	scalar := scalarOf(t)
	kernels := on(scalar, kindOf(scalar))
	if float, format := floatIn(t); format != Opaque {
		for code, k := range on(float, format) {
			switch {
			case k == nil:
			case float.Align() < int(float.Size()): // no kernel could load it
				kernels[code] = nil
			default:
				kernels[code] = k
			}
		}
	}
	return kernels
}

// floatIn returns the float of another package that t is, or is an array of, and its format. That is Opaque if there is none.
func floatIn(t reflect.Type) (reflect.Type, Kind) {
	format := formatOf(t)
	if format == Opaque && t.Kind() == reflect.Array {
		return floatIn(t.Elem())
	}
	return t, format
}

var limbType = reflect.TypeFor[exact.Limb]()

// scalarOf returns the type of the values that a built-in operator combines in elements of type t. That is t itself,
// unless it is an array or consists of exact sums.
func scalarOf(t reflect.Type) reflect.Type {
	switch {
	case consistsOfLimbs(t):
		return limbType
	case t.Kind() == reflect.Array:
		return scalarOf(t.Elem())
	}
	return t
}

// consistsOfLimbs reports whether all bytes of a type belong to limbs.
func consistsOfLimbs(t reflect.Type) bool {
	switch {
	case t == limbType:
		return true
	case t.Kind() == reflect.Array:
		return consistsOfLimbs(t.Elem())
	case t.Kind() != reflect.Struct:
		return false
	}
	var size uintptr
	for field := range t.Fields() {
		if consistsOfLimbs(field.Type) {
			size += field.Type.Size()
		}
	}
	return size > 0 && size == t.Size()
}

// decoders has the value of each encoding of the 16- and 8-bit floats.
var decoders = map[Kind]func(bits uint16) float32{
	Float16:    func(bits uint16) float32 { return minifloat.Float16(bits).Float32() },
	BFloat16:   func(bits uint16) float32 { return minifloat.BFloat16(bits).Float32() },
	Float8E4M3: func(bits uint16) float32 { return minifloat.Float8E4M3(bits).Float32() },
	Float8E5M2: func(bits uint16) float32 { return minifloat.Float8E5M2(bits).Float32() },
}

type decoded interface{ Float32() float32 }

// formatOf returns the 16- or 8-bit float that the Float32 method of another package's type decodes, or Opaque.
func formatOf(t reflect.Type) Kind {
	if kind := kindOf(t); t.Size() > 2 || kind == Bool || decoders[kind] != nil {
		return Opaque
	}
	pointer := reflect.New(t)
	value, hasMethod := reflect.TypeAssert[decoded](pointer)
	for kind, decode := range decoders {
		if hasMethod && kinds[kind].size == int(t.Size()) && decodesAlike(value, pointer.UnsafePointer(), kinds[kind].size, decode) {
			return kind
		}
	}
	return Opaque
}

// decodesAlike reports whether a value of size bytes, which is stored at bits, means what decode says for every encoding.
// A method that panics for some encoding does not.
func decodesAlike(value decoded, bits unsafe.Pointer, size int, decode func(uint16) float32) (alike bool) {
	defer func() { alike = recover() == nil && alike }()
	for encoding := range 1 << (8 * size) {
		if size == 1 {
			*(*uint8)(bits) = uint8(encoding)
		} else {
			*(*uint16)(bits) = uint16(encoding)
		}
		got, want := value.Float32(), decode(uint16(encoding))
		bothNaN := math.IsNaN(float64(got)) && math.IsNaN(float64(want))
		if !bothNaN && math.Float32bits(got) != math.Float32bits(want) {
			return false
		}
	}
	return true
}
