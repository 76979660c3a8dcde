package govalue

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"unsafe"
)

// An encoded value is the bytes of its form, and then one of these. They come last so that a slice can stay where it
// has been received.
//
// Invariant: memory is taken for a T, or for the elements of one, only if its form says that it has no pointers.
const (
	present byte = iota + 1
	isNil        // gob cannot tell a nil slice or map from an empty one, and refuses a nil pointer
)

// MaxSize is the most bytes of the encoded values of one call.
const MaxSize = 1 << 30

// TooLarge returns the error of values that take more than MaxSize.
func TooLarge(size int) error {
	return fmt.Errorf("%d bytes are more than the limit of 1 GiB for values: send them from a buffer", size)
}

// Encode returns the bytes of *v. They have the capacity for spare more, unless gob has made them.
func Encode[T any](v *T, spare int) ([]byte, error) {
	var raw []byte
	switch e := entryOf[T](); {
	case e.form == flatForm:
		raw = unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
	case e.form == stringForm:
		s := *(*string)(unsafe.Pointer(v))
		raw = unsafe.Slice(unsafe.StringData(s), len(s))
	case holdsNil(reflect.ValueOf(v).Elem()):
		return []byte{isNil}, nil
	case e.form == sliceForm:
		s := reflect.ValueOf(v).Elem()
		raw = unsafe.Slice((*byte)(s.UnsafePointer()), s.Len()*int(s.Type().Elem().Size()))
	default:
		b, err := encodeGob(v)
		if err != nil {
			return nil, fmt.Errorf("encoding a %s: %w", e.Name, err)
		}
		return b, nil
	}
	if len(raw) >= MaxSize {
		return nil, TooLarge(len(raw) + 1)
	}
	return append(append(make([]byte, 0, len(raw)+1+spare), raw...), present), nil
}

func holdsNil(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice:
		return v.IsNil()
	default:
		return false
	}
}

func encodeGob[T any](v *T) (_ []byte, err error) {
	defer recoverAs(&err)
	var b bytes.Buffer
	// gob needs a pointer to an interface, and to a value whose methods have pointer receivers. It fails with a pointer to such a pointer.
	value := reflect.ValueOf(v)
	if value.Elem().Kind() == reflect.Pointer {
		value = value.Elem()
	}
	for p := value; p.Kind() == reflect.Pointer; p = p.Elem() {
		if p.IsNil() {
			return nil, errors.New("it points to a nil pointer")
		}
	}
	if err := gob.NewEncoder(&b).EncodeValue(value); err != nil {
		return nil, err
	}
	if b.Len() >= MaxSize {
		return nil, TooLarge(b.Len() + 1)
	}
	return append(b.Bytes(), present), nil
}

// recoverAs makes an error of a panic of gob, or of a value's own methods. The other ranks of a collective must hear of it.
func recoverAs(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v", value)
	}
}

var errMalformed = errors.New("its bytes are malformed")

// Decode undoes Encode. If keep is set, the result may use the memory of b.
func Decode[T any](b []byte, keep bool) (T, error) {
	var v, zero T
	e := entryOf[T]()
	if err := decode(&v, e.form, b, keep); err != nil {
		return zero, fmt.Errorf("decoding a %s: %w", e.Name, err)
	}
	return v, nil
}

func decode[T any](v *T, f form, b []byte, keep bool) error {
	if len(b) == 1 && b[0] == isNil {
		return nil
	}
	raw, ok := bytes.CutSuffix(b, []byte{present})
	switch {
	case !ok || f == flatForm && len(raw) != int(unsafe.Sizeof(*v)):
		return errMalformed
	case f == flatForm:
		copy(unsafe.Slice((*byte)(unsafe.Pointer(v)), len(raw)), raw)
	case f == stringForm && keep:
		*(*string)(unsafe.Pointer(v)) = unsafe.String(unsafe.SliceData(raw), len(raw))
	case f == stringForm:
		*(*string)(unsafe.Pointer(v)) = string(raw)
	case f == sliceForm:
		return decodeSlice(reflect.ValueOf(v).Elem(), raw, keep)
	default:
		return decodeGob(v, raw)
	}
	return nil
}

func decodeSlice(v reflect.Value, raw []byte, keep bool) error {
	element, start := v.Type().Elem(), unsafe.Pointer(unsafe.SliceData(raw))
	n := len(raw) / int(element.Size())
	switch {
	case n*int(element.Size()) != len(raw):
		return errMalformed
	case keep && n > 0 && uintptr(start)%uintptr(element.Align()) == 0:
		v.Set(reflect.SliceAt(element, start, n))
	default:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		copy(unsafe.Slice((*byte)(v.UnsafePointer()), len(raw)), raw)
	}
	return nil
}

func decodeGob[T any](v *T, raw []byte) (err error) {
	defer recoverAs(&err)
	err = gob.NewDecoder(bytes.NewReader(raw)).Decode(v)
	if s := reflect.ValueOf(v).Elem(); s.Kind() == reflect.Slice && s.IsNil() {
		s.Set(reflect.MakeSlice(s.Type(), 0, 0)) // the sender's was empty, and not nil
	}
	return err
}
