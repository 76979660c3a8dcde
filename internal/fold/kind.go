package fold

import (
	"reflect"
	"strconv"

	"github.com/gompirun/gompi/internal/fold/minifloat"
)

// Kind is the representation of an element, whatever Go calls its type.
type Kind uint8

// The kinds. Opaque is any other type without pointers.
// int, uint and uintptr have the kind of their width.
const (
	Opaque Kind = iota
	Bool
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
	Complex128
	Float16
	BFloat16
	Float8E4M3
	Float8E5M2
	LocInt32
	LocInt64
	LocFloat32
	LocFloat64
	Limb // of an exact sum
	kindCount
)

var kinds = [kindCount]struct {
	name string
	size int
}{
	Opaque: {"opaque", 0}, Bool: {"bool", 1},
	Int8: {"int8", 1}, Int16: {"int16", 2}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint8: {"uint8", 1}, Uint16: {"uint16", 2}, Uint32: {"uint32", 4}, Uint64: {"uint64", 8},
	Float32: {"float32", 4}, Float64: {"float64", 8},
	Complex64: {"complex64", 8}, Complex128: {"complex128", 16},
	Float16: {"float16", 2}, BFloat16: {"bfloat16", 2},
	Float8E4M3: {"float8e4m3", 1}, Float8E5M2: {"float8e5m2", 1},
	LocInt32: {"locint32", locSize}, LocInt64: {"locint64", locSize},
	LocFloat32: {"locfloat32", locSize}, LocFloat64: {"locfloat64", locSize},
	Limb: {"limb", 16},
}

// A Loc of any value type has this size, and its index at this offset.
const (
	locSize        = 16
	locIndexOffset = 8
)

func (k Kind) String() string {
	if k >= kindCount {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kinds[k].name
}

var (
	basicKinds = map[reflect.Kind]Kind{
		reflect.Bool: Bool,
		reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
		reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
		reflect.Int: Int32 + wideInt, reflect.Uint: Uint32 + wideInt, reflect.Uintptr: Uint32 + wideInt,
		reflect.Float32: Float32, reflect.Float64: Float64,
		reflect.Complex64: Complex64, reflect.Complex128: Complex128,
	}
	minifloatKinds = map[reflect.Type]Kind{
		reflect.TypeFor[minifloat.Float16]():    Float16,
		reflect.TypeFor[minifloat.BFloat16]():   BFloat16,
		reflect.TypeFor[minifloat.Float8E4M3](): Float8E4M3,
		reflect.TypeFor[minifloat.Float8E5M2](): Float8E5M2,
	}
	locKinds = map[Kind]Kind{Int32: LocInt32, Int64: LocInt64, Float32: LocFloat32, Float64: LocFloat64}
)

// wideInt is 1 where int has 64 bits, and otherwise 0.
const wideInt = strconv.IntSize / 64

// kindOf goes by structure, so that a named type has the kind of its base. A
// small float is a struct around a minifloat pattern, and a Loc is a struct of
// Value and Index.
func kindOf(t reflect.Type) Kind {
	if t == limbType {
		return Limb
	}
	if t.Kind() != reflect.Struct {
		return basicKinds[t.Kind()]
	}
	switch t.NumField() {
	case 1:
		return minifloatKinds[t.Field(0).Type]
	case 2:
		value, index := t.Field(0), t.Field(1)
		if value.Name == "Value" && index.Name == "Index" && index.Type.Kind() == reflect.Int64 && index.Offset == locIndexOffset {
			return locKinds[kindOf(value.Type)]
		}
	}
	return Opaque
}

// HasPointers reports whether a value of type t can refer to other memory.
func HasPointers(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return t.Len() > 0 && HasPointers(t.Elem())
	case reflect.Struct:
		for i := range t.NumField() {
			if HasPointers(t.Field(i).Type) {
				return true
			}
		}
		return false
	default:
		return basicKinds[t.Kind()] == Opaque
	}
}
