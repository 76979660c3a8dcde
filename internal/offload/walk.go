package offload

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Walk goes through the operands of a fold in pieces that are contiguous in all of them. The zero value needs a Reset.
type Walk struct {
	cursors            []cursor // in the destinations, and then in the sources
	heads              []View
	dsts               int
	dstWidth, srcWidth int
	pointers           []unsafe.Pointer
}

// Reset begins a walk through operands of equally many items, which have the given sizes.
func (w *Walk) Reset(dstWidth, srcWidth int, dsts, srcs []View) {
	w.cursors, w.dsts, w.dstWidth, w.srcWidth = w.cursors[:0], len(dsts), dstWidth, srcWidth
	for _, views := range [...][]View{dsts, srcs} {
		for _, v := range views {
			w.cursors = append(w.cursors, cursor{rest: v})
		}
	}
}

func (w *Walk) width(operand int) int {
	if operand < w.dsts {
		return w.dstWidth
	}
	return w.srcWidth
}

// Next goes to the next piece, of at most so many items, and returns how many it has. At the end it calls Drop, and
// returns 0.
func (w *Walk) Next(most int) (count int) {
	dstBytes, srcBytes := math.MaxInt, math.MaxInt
	w.heads = w.heads[:0]
	for i := range w.cursors {
		w.heads = append(w.heads, w.cursors[i].head())
		if i < w.dsts {
			dstBytes = min(dstBytes, w.heads[i].size)
		} else {
			srcBytes = min(srcBytes, w.heads[i].size)
		}
	}
	count = min(most, dstBytes/w.dstWidth, srcBytes/w.srcWidth)
	for i := range w.cursors {
		w.cursors[i].skip(count * w.width(i))
	}
	if count == 0 {
		w.Drop()
	}
	return count
}

// Drop keeps the walk from holding its operands alive.
func (w *Walk) Drop() {
	clear(w.cursors)
	clear(w.heads)
	clear(w.pointers)
}

// Pointers returns where the piece starts in operands that the host can address.
func (w *Walk) Pointers() (dsts, srcs []unsafe.Pointer) {
	w.pointers = appendPointers(w.pointers[:0], w.heads)
	return w.pointers[:w.dsts], w.pointers[w.dsts:]
}

func appendPointers(pointers []unsafe.Pointer, views []View) []unsafe.Pointer {
	for _, v := range views {
		pointers = append(pointers, v.host)
	}
	return pointers
}

// foldOnHost folds operands that the host can address.
func (w *Walk) foldOnHost(k *fold.Kernel, pass fold.Pass, dsts, srcs []View) {
	dstWidth, srcWidth := k.Widths(pass)
	if !anyList(dsts...) && !anyList(srcs...) { // there is one piece, and finding it would take longer than a short fold
		w.pointers = appendPointers(appendPointers(slices.Grow(w.pointers[:0], len(dsts)+len(srcs)), dsts), srcs)
		hostFold(k, pass, w.pointers[:len(dsts)], w.pointers[len(dsts):], srcs[0].size/srcWidth)
		clear(w.pointers)
		return
	}
	w.Reset(dstWidth, srcWidth, dsts, srcs)
	for count := w.Next(math.MaxInt); count > 0; count = w.Next(math.MaxInt) {
		to, from := w.Pointers()
		hostFold(k, pass, to, from, count)
	}
}

// CopyOnHost is fold.Copy for views of one size, which the host can address and which do not overlap.
func CopyOnHost(dst, src View, bypass bool) {
	for to, from := range pairs(dst, src) {
		fold.Copy(to.host, from.host, from.size, bypass)
	}
}

// describeList fills in s.list with the pieces of operands that the device can reach.
func (s *streamCore) describeList(dstWidth, srcWidth int, dsts, srcs []View) *driver.List {
	l, w := &s.list, &s.walk
	*l = driver.List{Dsts: len(dsts), Srcs: len(srcs), Counts: l.Counts[:0], Operands: l.Operands[:0]}
	w.Reset(dstWidth, srcWidth, dsts, srcs)
	for count := w.Next(math.MaxInt); count > 0; count = w.Next(math.MaxInt) {
		l.Counts = append(l.Counts, count)
		for _, v := range w.heads {
			l.Operands = append(l.Operands, v.Addr())
		}
	}
	return l
}

// foldLists queues the kernels of a fold whose operands the device can reach, and of which some are lists.
func (s *streamCore) foldLists(k *fold.Kernel, pass fold.Pass, dsts, srcs []View) (err error) {
	dstWidth, srcWidth := k.Widths(pass)
	l := s.describeList(dstWidth, srcWidth, dsts, srcs)
	if len(l.Counts) > 1 && FitsOneKernel(k, max(len(dsts), len(srcs))) {
		s.counters.deviceFolds.Add(1)
		return s.drv.FoldList(k, pass, l)
	}
	s.counters.deviceFolds.Add(int64(len(l.Counts)))
	for i, count := range l.Counts {
		to, from := l.Vector(i)
		err = cmp.Or(err, s.drv.Fold(k, pass, to, from, count))
	}
	return err
}

// copyList queues one kernel that copies to or from a list, as a fold of one source of the widest integers that fit.
func (s *streamCore) copyList(dst, src View) error {
	l := s.describeList(1, 1, []View{dst}, []View{src})
	if len(l.Counts) == 1 {
		return s.drv.Copy(l.Operands[0], l.Operands[1], src.size)
	}
	lowBits := uint64(8)
	for i, size := range l.Counts {
		lowBits |= uint64(size) | uint64(l.Operands[2*i]|l.Operands[2*i+1])
	}
	shift := bits.TrailingZeros64(lowBits)
	for i := range l.Counts {
		l.Counts[i] >>= shift
	}
	k, err := fold.Lookup(fold.Uint8+fold.Kind(shift), fold.BitOr)
	if err != nil {
		return err
	}
	return s.drv.FoldList(k, fold.Pass{}, l)
}

func anyList(views ...View) bool { return slices.ContainsFunc(views, View.IsList) }
