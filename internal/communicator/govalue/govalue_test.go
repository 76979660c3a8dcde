package govalue

import (
	"encoding/gob"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
	"unsafe"
)

type (
	point struct {
		X      float64
		hidden int8
	}
	points []point
	label  string
	tree   struct {
		Name     string
		Children []*tree
	}
	panics struct{ P *int }
)

func (panics) GobEncode() ([]byte, error) { panic("on purpose") }

func roundTrip[T any](t *testing.T, want form, values ...T) {
	t.Helper()
	if got := entryOf[T]().form; got != want {
		t.Errorf("%s has the form %d, want %d", TypeOf[T]().Name, got, want)
	}
	for _, v := range values {
		for _, keep := range []bool{false, true} {
			message, err := Message(&v)
			if err != nil {
				t.Fatal(err)
			}
			encoded, name, id, err := Open(message)
			got, decodeErr := Decode[T](encoded, keep)
			if err := errors.Join(err, decodeErr); err != nil || !reflect.DeepEqual(got, v) || (Type{string(name), id}) != TypeOf[T]() {
				t.Errorf("%#v came back as the %s %#v, with the error %v", v, name, got, err)
			}
		}
	}
}

func TestValuesComeBackAsTheyWere(t *testing.T) {
	gob.Register(label(""))
	roundTrip(t, flatForm, point{1.5, -3}, point{})
	roundTrip(t, flatForm, struct{}{})
	roundTrip(t, flatForm, isNil, 0)
	roundTrip(t, flatForm, [3]complex64{1i, 2, 3})
	roundTrip(t, stringForm, label(""), "\x02", "grüß \xff")
	roundTrip(t, sliceForm, nil, points{}, points{{1, 2}, {3, 4}})
	roundTrip(t, sliceForm, []byte{isNil}, []byte{}, nil)
	roundTrip(t, gobForm, nil, map[string]int{}, map[string]int{"a": 1})
	roundTrip(t, gobForm, nil, &tree{"root", []*tree{{Name: "leaf"}}})
	roundTrip(t, gobForm, []string{"a", ""}, nil)
	roundTrip(t, gobForm, time.Unix(5, 6).UTC())
	roundTrip[any](t, gobForm, nil, 3, label("x"))
}

func TestASliceIsKeptOnlyWhereItIsAligned(t *testing.T) {
	want := []uint64{1, 2}
	encoded, _ := Encode(&want, 0)
	for _, c := range []struct {
		offset     int
		keep, kept bool
	}{{0, true, true}, {0, false, false}, {1, true, false}} {
		b := append(make([]byte, c.offset, 64), encoded...)[c.offset:]
		got, err := Decode[[]uint64](b, c.keep)
		if kept := unsafe.Pointer(&got[0]) == unsafe.Pointer(&b[0]); err != nil || !reflect.DeepEqual(got, want) || cap(got) != 2 || kept != c.kept {
			t.Errorf("%+v: got %v with the capacity %d, kept: %v, and the error %v", c, got, cap(got), kept, err)
		}
	}
}

func errorOfEncoding[T any](v T) error {
	_, err := Encode(&v, 0)
	return err
}

func TestValuesThatCannotBeEncoded(t *testing.T) {
	type unregistered struct{ X int }
	for want, err := range map[string]error{
		"encoding a func()":            errorOfEncoding(func() {}),
		"not registered":               errorOfEncoding[any](unregistered{}),
		"panic: on purpose":            errorOfEncoding(panics{}),
		"nil element":                  errorOfEncoding([]*tree{nil}),
		"more than the limit of 1 GiB": errorOfEncoding(make([]byte, MaxSize)),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got the error %v, want one that says %q", err, want)
		}
	}
}

func TestTypesOfOneNameDiffer(t *testing.T) {
	outer := TypeOf[point]()
	type point struct {
		X      int64
		hidden int8
	}
	if inner := TypeOf[point](); inner.Name != outer.Name || inner.ID == outer.ID {
		t.Errorf("the types of %+v are %v and %v", point{hidden: 1}, outer, inner)
	}
}

func FuzzMalformedBytesAreErrors(f *testing.F) {
	for _, seed := range []string{"", "\x01", "\x00", "abc\x01", "\xff\xff12345678"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if value, name, _, err := Open(b); err == nil && len(value)+len(name)+trailerSize != len(b) {
			t.Errorf("%q has the parts %q and %q", b, value, name)
		}
		if v, err := Decode[points](b, true); err == nil && v != nil && len(v)*int(unsafe.Sizeof(point{}))+1 != len(b) {
			t.Errorf("%q has %d points", b, len(v))
		}
		if v, err := Decode[*tree](b, true); err != nil && v != nil {
			t.Errorf("%q gives both %v and %v", b, v, err)
		}
	})
}
