// Package govalue turns Go values into bytes and back, for messages and collectives. A value without pointers, a slice of such
// values and a string are their own bytes. All others go through encoding/gob.
//
// Everything may run concurrently. No result shares memory with a value that has been encoded.
package govalue

import (
	"fmt"
	"hash/fnv"
	"io"
	"reflect"
	"sync"

	"github.com/gompirun/gompi/internal/fold"
)

// form says how the values of a type are encoded.
type form uint8

const (
	gobForm    form = iota
	flatForm        // the bytes of the value
	sliceForm       // the bytes of its elements
	stringForm      // its bytes
)

// Type identifies a Go type to other processes. It is never modified.
type Type struct {
	Name string // as Go prints it
	ID   uint64 // a hash of the name and the structure
}

type entry struct {
	Type
	form form
}

var entries sync.Map // from reflect.Type to *entry

// TypeOf describes T.
func TypeOf[T any]() Type { return entryOf[T]().Type }

func entryOf[T any]() *entry {
	t := reflect.TypeFor[T]()
	if e, known := entries.Load(t); known {
		return e.(*entry)
	}
	hash := fnv.New64a()
	writeStructure(hash, t, map[reflect.Type]bool{})
	e := &entry{Type{t.String(), hash.Sum64()}, formOf(t)}
	entries.Store(t, e)
	return e
}

func formOf(t reflect.Type) form {
	switch {
	case !fold.HasPointers(t):
		return flatForm
	case t.Kind() == reflect.String:
		return stringForm
	case t.Kind() == reflect.Slice && t.Elem().Size() > 0 && !fold.HasPointers(t.Elem()):
		return sliceForm
	}
	return gobForm
}

// writeStructure describes a type in full, since two programs, or two functions of one, may give different types one name.
func writeStructure(w io.Writer, t reflect.Type, seen map[reflect.Type]bool) {
	fmt.Fprintf(w, "%v %v %d;", t, t.Kind(), t.Size())
	if seen[t] {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		for field := range t.Fields() {
			fmt.Fprint(w, field.Name, " ")
			writeStructure(w, field.Type, seen)
		}
	case reflect.Map:
		writeStructure(w, t.Key(), seen)
		writeStructure(w, t.Elem(), seen)
	case reflect.Array, reflect.Slice, reflect.Pointer:
		writeStructure(w, t.Elem(), seen)
	default:
	}
}

// Names returns what an error calls two different types.
func Names(a, b string) (string, string) {
	if a == b {
		b = "another type named " + b
	}
	return a, b
}
