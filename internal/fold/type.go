package fold

import (
	"fmt"
	"hash/fnv"
	"reflect"
	"sync"
	"sync/atomic"
)

// Type describes an element type. It is never modified.
type Type struct {
	Kind Kind
	Size int    // in bytes
	Name string // as Go prints it
	// ID is the same in every process for types that may meet in one
	// collective: the Kind, or for Opaque a hash of name and size from 256 up.
	ID uint32
}

// TypeOf describes T, or says why T cannot be an element. It returns the same
// pointer each time.
func TypeOf[T any]() (*Type, error) {
	e := entryOf[T]()
	return e.typ, e.err
}

// An entry holds all that is known of one Go type. It is complete before it is
// published and only scaled changes afterwards, so readers need no lock.
type entry struct {
	key     uintptr
	next    *entry // in the same bucket
	typ     *Type
	err     error
	kernels [User]*Kernel // nil where the type lacks the operator
	scaled  scaledKernels
}

var (
	buckets   [256]atomic.Pointer[entry]
	bucketsMu sync.Mutex // serialises additions
)

func bucket(key uintptr) *atomic.Pointer[entry] {
	return &buckets[uint64(key)*0x9e3779b97f4a7c15>>56]
}

func findEntry(key uintptr) *entry {
	e := bucket(key).Load()
	for e != nil && e.key != key {
		e = e.next
	}
	return e
}

func entryOf[T any]() *entry {
	key := typeKey[T]()
	if e := findEntry(key); e != nil {
		return e
	}
	return addEntry(key, reflect.TypeFor[T]())
}

func addEntry(key uintptr, t reflect.Type) *entry {
	e := &entry{key: key}
	if e.typ, e.err = describe(t); e.err == nil {
		e.kernels = builtInKernels(t, e.typ) // without the lock, since it may call a method of t
	}
	bucketsMu.Lock()
	defer bucketsMu.Unlock()
	if first := findEntry(key); first != nil {
		return first
	}
	e.next = bucket(key).Load()
	bucket(key).Store(e)
	return e
}

func describe(t reflect.Type) (*Type, error) {
	if HasPointers(t) {
		return nil, fmt.Errorf("element type %v contains pointers", t)
	}
	if t.Size() == 0 {
		return nil, fmt.Errorf("element type %v has size 0", t)
	}
	typ := &Type{Kind: kindOf(t), Size: int(t.Size()), Name: t.String()}
	typ.ID = uint32(typ.Kind)
	if typ.Kind == Opaque {
		typ.ID = hashID(fmt.Sprint(typ.Name, "/", typ.Size))
	}
	return typ, nil
}

// hashID maps a name to an ID above those of all kinds and codes.
func hashID(name string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(name))
	id := h.Sum32()
	if id < 256 {
		id += 256
	}
	return id
}
