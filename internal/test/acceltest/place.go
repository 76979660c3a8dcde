package acceltest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/reduce"
)

const (
	// pipelinedSize is cut into more pieces than a pipeline has slabs, and the last piece is
	// short.
	pipelinedSize = 1<<20 + 4112
	// maxManaged bounds managed buffers, whose pages move slowly on hardware.
	maxManaged = 2 << 20
)

// A place is a kind of memory on one of the suite's devices.
type place struct {
	kind  accel.Kind
	index int
}

var (
	host    = place{kind: accel.HostMemory}
	pinned  = place{kind: accel.PinnedMemory}
	device  = place{kind: accel.DeviceMemory}
	managed = place{kind: accel.ManagedMemory}
)

func (p place) String() string {
	if p.index == 0 {
		return p.kind.String()
	}
	return fmt.Sprint(p.kind, p.index)
}

// places returns every kind on the first device, and the memory of each other device.
func (r *fixture) places() []place {
	all := r.ofFirstDevice(host, pinned, device, managed)
	for index := 1; index < len(r.devices); index++ {
		all = append(all, place{accel.DeviceMemory, index})
	}
	return all
}

// ofFirstDevice returns those of the places that the first device has.
func (r *fixture) ofFirstDevice(all ...place) []place {
	return slices.DeleteFunc(all, func(p place) bool { return p == managed && !has(r.devices[0], driver.Managed) })
}

// alloc returns n elements that are freed when the test ends.
func alloc[T any](r *fixture, p place, n int) accel.Buffer[T] {
	r.Helper()
	get := accel.Alloc[T]
	switch p.kind {
	case accel.HostMemory:
		return accel.Host(make([]T, n))
	case accel.PinnedMemory:
		get = accel.AllocPinned[T]
	case accel.ManagedMemory:
		get = accel.AllocManaged[T]
	}
	b, err := get(r.devices[p.index], n)
	r.must(err)
	r.atEnd(b.Free)
	return b
}

// allocWith returns a buffer with a copy of values.
func allocWith[T any](r *fixture, p place, values []T) accel.Buffer[T] {
	r.Helper()
	b := alloc[T](r, p, len(values))
	write(r, b, values)
	return b
}

func write[T any](r *fixture, b accel.Buffer[T], values []T) {
	r.Helper()
	if elems := b.Elems(); elems != nil {
		copy(elems, values)
	} else {
		r.must(accel.Copy(b, accel.Host(values)))
	}
}

// read returns the elements, which are a copy only if the host cannot address them.
func read[T any](r *fixture, b accel.Buffer[T]) []T {
	r.Helper()
	elems := b.Elems()
	if elems == nil {
		elems = make([]T, b.Len())
		r.must(accel.Copy(accel.Host(elems), b))
	}
	return elems
}

func expect[T comparable](r *fixture, what string, b accel.Buffer[T], want []T) {
	r.Helper()
	got := read(r, b)
	if len(got) != len(want) {
		r.Fatalf("%s: %d elements, want %d", what, len(got), len(want))
	}
	if bytes.Equal(bytesOf(got), bytesOf(want)) {
		return
	}
	for i := range got {
		if got[i] != want[i] {
			r.Fatalf("%s: element %d of %d is %v, want %v", what, i, len(got), got[i], want[i])
		}
	}
}

func bytesOf[T any](s []T) []byte {
	var zero T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(zero)))
}

func noise(size int, seed byte) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // cannot fail
	return b
}

func filled[T any](n int, value T) []T { return slices.Repeat([]T{value}, n) }

// A form is a way to call an operation: blocking, or on the fixture's stream and then Sync.
type form bool

const blocking, queued form = false, true

var forms = []form{blocking, queued}

func (f form) String() string {
	if f == queued {
		return "queued"
	}
	return "blocking"
}

func copyIn[T any](r *fixture, f form, dst, src accel.Buffer[T]) {
	r.Helper()
	if f == blocking {
		r.must(accel.Copy(dst, src))
		return
	}
	r.must(accel.CopyAsync(r.stream, dst, src))
	r.sync()
}

func fillIn[T any](r *fixture, f form, dst accel.Buffer[T], value T) {
	r.Helper()
	if f == blocking {
		r.must(accel.Fill(dst, value))
		return
	}
	r.must(accel.FillAsync(r.stream, dst, value))
	r.sync()
}

func reduceIn[T any](r *fixture, f form, op reduce.Op, dst accel.Buffer[T], srcs ...accel.Buffer[T]) {
	r.Helper()
	if f == blocking {
		r.must(accel.Reduce(op, dst, srcs...))
		return
	}
	r.must(accel.ReduceAsync(r.stream, op, dst, srcs...))
	r.sync()
}

// sumOf returns what Sum gives on the host.
func sumOf[T any](r *fixture, srcs ...[]T) []T {
	r.Helper()
	sum := make([]T, len(srcs[0]))
	r.must(reduce.Apply(reduce.Sum, sum, srcs...))
	return sum
}
