//go:build unix

package fold_test

import (
	"bytes"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
)

const (
	maxLength = 257
	maxOffset = 15
	span      = maxLength + maxOffset + 1 // items
	untouched = 0xa5
)

// A guarded region has an inaccessible page on either side.
type guarded []byte

func newGuarded(t *testing.T) guarded {
	page := os.Getpagesize()
	size := (16*span/page + 1) * page
	all, err := unix.Mmap(-1, 0, size+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	check(t, err)
	t.Cleanup(func() { check(t, unix.Munmap(all)) })
	check(t, unix.Mprotect(all[page:page+size], unix.PROT_READ|unix.PROT_WRITE))
	return all[page : page+size]
}

// edge returns the span of items next to one of the guards.
func (g guarded) edge(size int, back bool) []byte {
	if back {
		return g[len(g)-span*size:]
	}
	return g[:span*size]
}

// windows calls f for every length at every offset from the guard.
func windows(back bool, f func(start, length int)) {
	stride := 1
	if brief() {
		stride = 37
	}
	for i := 0; i < (maxLength+1)*(maxOffset+1); i += stride {
		length, start := i/(maxOffset+1), i%(maxOffset+1)
		if back {
			start = span - start - length
		}
		f(start, length)
	}
}

var blank = bytes.Repeat([]byte{untouched}, 16*span)

// checkWindow compares [lo, hi) of dst with want, and checks that the rest is blank.
func checkWindow(t *testing.T, k *fold.Kernel, p fold.Pass, dst, want []byte, lo, hi int) {
	if err := foldtest.Diff(dst[lo:hi], want[lo:hi], k, p.ToPartial); err != nil {
		t.Fatalf("%+v, bytes %d to %d: %v", p, lo, hi, err)
	}
	copy(dst[lo:hi], blank)
	if !bytes.Equal(dst, blank[:len(dst)]) {
		t.Fatalf("%s on %s, %+v: wrote outside bytes %d to %d", k.Name, k.Type.Name, p, lo, hi)
	}
}

func TestLengthsAndOffsets(t *testing.T) {
	x, y, out := newGuarded(t), newGuarded(t), newGuarded(t)
	dstList, srcList := make([]unsafe.Pointer, 1), make([]unsafe.Pointer, 2)
	eachLevel(t, func(t *testing.T) {
		for _, k := range fold.Builtins() {
			for _, p := range passes(k, 2) {
				for _, back := range []bool{false, true} {
					srcSize, dstSize := itemSize(k, p.FromPartial), itemSize(k, p.ToPartial)
					a, b, dst := x.edge(srcSize, back), y.edge(srcSize, back), out.edge(dstSize, back)
					foldtest.Fill(a, k, p.FromPartial, 1)
					foldtest.Fill(b, k, p.FromPartial, 2)
					want := foldtest.Reference(k, p, [][]byte{a, b})
					copy(dst, blank)
					windows(back, func(start, length int) {
						p.Bypass = (start+length)%5 == 1
						dstList[0] = unsafe.Add(unsafe.Pointer(&dst[0]), start*dstSize)
						srcList[0] = unsafe.Add(unsafe.Pointer(&a[0]), start*srcSize)
						srcList[1] = unsafe.Add(unsafe.Pointer(&b[0]), start*srcSize)
						k.Fold(p, dstList, srcList, length)
						checkWindow(t, k, p, dst, want, start*dstSize, (start+length)*dstSize)
					})
				}
			}
		}
	})
}

func TestCopyLengthsAndOffsets(t *testing.T) {
	from, to := newGuarded(t), newGuarded(t)
	k := lookup(t, fold.Uint8, fold.Sum)
	foldtest.Fill(from, k, false, 1)
	eachLevel(t, func(t *testing.T) {
		for _, back := range []bool{false, true} {
			src, dst := from.edge(1, back), to.edge(1, back)
			copy(dst, blank)
			windows(back, func(start, length int) {
				fold.Copy(unsafe.Add(unsafe.Pointer(&dst[0]), start), unsafe.Add(unsafe.Pointer(&src[0]), start), length, true)
				checkWindow(t, k, fold.Pass{Bypass: true}, dst, src, start, start+length)
			})
		}
	})
}
