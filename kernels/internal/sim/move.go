package sim

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// Invariant: every address that a loop gets has n items behind it, aligned as Go would.

func view[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// movers has the steps that treat values as plain bits, for one size.
type movers struct {
	fill            func(dst unsafe.Pointer, bits uint64, n int)
	gather, scatter func(offset, stride int) loop
	choose, copy    loop
}

func moversOf(t ir.Type) movers {
	switch t.Size {
	case 1:
		return moversFor[uint8]()
	case 2:
		return moversFor[uint16]()
	case 4:
		return moversFor[uint32]()
	}
	return moversFor[uint64]()
}

func moversFor[T unsigned]() movers {
	return movers{
		fill: fill[T], choose: choose[T],
		gather: func(offset, stride int) loop {
			return func(dst, a, _, _ unsafe.Pointer, n int) { gather(view[T](dst, n), unsafe.Add(a, offset), stride) }
		},
		scatter: func(offset, stride int) loop {
			return func(dst, a, _, _ unsafe.Pointer, n int) { scatter(unsafe.Add(dst, offset), stride, view[T](a, n)) }
		},
		copy: func(dst, a, _, _ unsafe.Pointer, n int) { copy(view[T](dst, n), view[T](a, n)) },
	}
}

func fill[T unsigned](dst unsafe.Pointer, bits uint64, n int) {
	d := view[T](dst, n)
	for i := range d {
		d[i] = T(bits)
	}
}

// gather and scatter move four items in each iteration, since the loop would cost more than the moves.
func gather[T unsigned](dst []T, first unsafe.Pointer, stride int) {
	at := 0
	for ; len(dst) >= 4; dst, at = dst[4:], at+4*stride {
		p := unsafe.Add(first, at)
		dst[0], dst[1], dst[2], dst[3] = *(*T)(p), *(*T)(unsafe.Add(p, stride)), *(*T)(unsafe.Add(p, 2*stride)), *(*T)(unsafe.Add(p, 3*stride))
	}
	for i := range dst {
		dst[i] = *(*T)(unsafe.Add(first, at+i*stride))
	}
}

func scatter[T unsigned](first unsafe.Pointer, stride int, src []T) {
	at := 0
	for ; len(src) >= 4; src, at = src[4:], at+4*stride {
		p := unsafe.Add(first, at)
		*(*T)(p), *(*T)(unsafe.Add(p, stride)), *(*T)(unsafe.Add(p, 2*stride)), *(*T)(unsafe.Add(p, 3*stride)) = src[0], src[1], src[2], src[3]
	}
	for i, v := range src {
		*(*T)(unsafe.Add(first, at+i*stride)) = v
	}
}

// choose has no branch, since conditions on data are hard to predict.
func choose[T unsigned](dst, a, b, c unsafe.Pointer, n int) {
	d, condition, yes, no := view[T](dst, n), view[uint8](a, n), view[T](b, n), view[T](c, n)
	for i := range d {
		d[i] = no[i] ^ (yes[i]^no[i])&-T(condition[i])
	}
}
