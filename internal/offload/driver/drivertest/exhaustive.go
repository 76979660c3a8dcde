package drivertest

import (
	"encoding/binary"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
)

const allValues = 1 << 16

// testExhaustive tries every value of the types that have few.
func testExhaustive(r *fixture) {
	b := r.newBatch()
	for _, k := range r.some(fold.Builtins()) {
		narrow := k.PartialSize > k.Type.Size
		var shapes []shape
		switch {
		case r.small && (!narrow || k.Code != fold.Sum):
			continue
		case k.Type.Size == 1 && k.Type.Kind != fold.Bool:
			shapes = allPairs(narrow)
		case narrow:
			shapes = allHalves(k, r.scale(1, 3, 12))
		}
		if narrow && k.Code == fold.Sum {
			shapes = append(shapes, allRoundings(r.scale(257, 1, 1)))
		}
		b.check(k, shapes, againstReference)
	}
}

func exactly(pass fold.Pass, count int, data ...[]byte) shape {
	return shape{pass: pass, count: count, sources: len(data), fresh: 1, data: data}
}

// allPairs has every pair of bytes.
func allPairs(narrow bool) []shape {
	x, y := make([]byte, allValues), make([]byte, allValues)
	for i := range x {
		x[i], y[i] = byte(i), byte(i>>8)
	}
	shapes := []shape{exactly(fold.Pass{Ranks: 2}, allValues, x, y)}
	if narrow {
		skewed := exactly(fold.Pass{Ranks: 3}, allValues, x, y)
		skewed.skews = unequalSkews
		shapes = append(shapes, skewed, exactly(fold.Pass{ToPartial: true}, allValues, x, y),
			exactly(fold.Pass{Ranks: 3}, 256, x[:256]), exactly(fold.Pass{ToPartial: true}, 256, x[:256]))
	}
	return shapes
}

// allHalves has every 16-bit value: alone, and with itself, its negation, its neighbour
// and some random partners on either side.
func allHalves(k *fold.Kernel, partners int) []shape {
	values := func(change func(uint16) uint16) (b []byte) {
		for i := range allValues {
			b = binary.LittleEndian.AppendUint16(b, change(uint16(i)))
		}
		return b
	}
	all, pair := values(func(v uint16) uint16 { return v }), fold.Pass{Ranks: 2}
	shapes := []shape{
		exactly(fold.Pass{Ranks: 3}, allValues, all),
		exactly(fold.Pass{ToPartial: true}, allValues, all),
		exactly(pair, allValues, all, all),
		exactly(pair, allValues, all, values(func(v uint16) uint16 { return v ^ 0x8000 })),
		exactly(pair, allValues, all, values(func(v uint16) uint16 { return v + 1 })),
	}
	for i := range partners {
		data := [][]byte{all, make([]byte, len(all))}
		foldtest.Fill(data[1], k, false, uint64(i))
		if i%2 == 1 {
			slices.Reverse(data)
		}
		s := exactly(fold.Pass{Ranks: 2, ToPartial: i%3 == 2}, allValues, data...)
		s.skews = cyclic([][]int{nil, unequalSkews}, i)
		shapes = append(shapes, s)
	}
	return shapes
}

// allRoundings narrows float32 values on and beside every tie. No narrow type keeps more
// than the top 19 bits, so each tie is a multiple of 1<<12.
func allRoundings(stride int) shape {
	var partials []byte
	for top := 0; top < 1<<20; top += stride {
		for _, beside := range []int{-1, 0, 1} {
			partials = binary.LittleEndian.AppendUint32(partials, uint32(top<<12+beside))
		}
	}
	return exactly(fold.Pass{FromPartial: true, Ranks: 1}, len(partials)/4, partials)
}
