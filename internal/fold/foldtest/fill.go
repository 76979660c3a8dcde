package foldtest

import (
	"math/rand/v2"

	"github.com/gompirun/gompi/internal/fold"
)

// Fill writes random items to b that depend on seed alone. They are rich in
// special values, rounding ties and Loc ties, yet most folds of a few operands
// are finite, and float sums and products depend on their order. The padding of
// a Loc element is not zero.
func Fill(b []byte, k *fold.Kernel, partial bool, seed uint64) {
	kind, size := layout(k, partial)
	g := generator{code: k.Code, partial: partial}
	g.random.Seed(seed, 0x9e3779b97f4a7c15*(seed+1))
	float, floatSize, _ := floatsOf(kind)
	switch {
	case kind == fold.Limb:
		for i := 0; i+size <= len(b); i += size {
			g.limb(b[i:i+size], i/size)
		}
	case kind >= fold.LocInt32:
		for i := 0; i+size <= len(b); i += size {
			g.loc(b[i:i+size], kind, i/size)
		}
	case float != fold.Opaque:
		f := formats[float]
		for i := 0; i+floatSize <= len(b); i += floatSize {
			put(b[i:i+floatSize], g.float(f, i/size))
		}
	case kind == fold.Opaque:
		for i := range b {
			b[i] = byte(g.random.Uint64())
		}
		for i := 0; k.Program != nil && i+size <= len(b); i += size {
			g.fields(b[i:i+size], k.Program)
		}
	default:
		for i := 0; i+size <= len(b); i += size {
			put(b[i:i+size], g.integer(kind, 8*size, i/size))
		}
	}
}

func put(b []byte, v uint64) {
	switch len(b) {
	case 1:
		b[0] = byte(v)
	case 2:
		native.PutUint16(b, uint16(v))
	case 4:
		native.PutUint32(b, uint32(v))
	default:
		native.PutUint64(b, v)
	}
}

type generator struct {
	random  rand.PCG
	code    fold.Code
	partial bool
}

// positionClass sorts positions into 16 classes, alike for every seed, so that unusual
// values meet each other in some results and leave the rest alone.
func positionClass(position int) uint64 { return uint64(position+1) * 0x9e3779b97f4a7c15 >> 60 }

func (g *generator) integer(kind fold.Kind, width, position int) uint64 {
	choice, v := g.random.Uint64(), g.random.Uint64()
	top := uint64(1) << (width - 1)
	if g.code == fold.And || g.code == fold.Or || g.code == fold.Xor || kind == fold.Bool {
		switch {
		case choice%15 < positionClass(position): // from never to always
			return 0
		case kind == fold.Bool || g.partial:
			return 1
		default:
			return 1 << (v % uint64(width))
		}
	}
	switch t := positionClass(position); {
	case t < 2:
		return [...]uint64{0, 1, 2, top - 1, top, top + 1, top >> 1, ^uint64(0)}[choice%8]
	case t < 4: // only the lower half tells them apart
		return v & (1<<(width/2) - 1)
	case g.code == fold.Prod: // long products of odd numbers are not zero
		return v | 1
	default:
		return v
	}
}

// A format gives the widths of a float's fields.
type format struct{ exponent, fraction uint64 }

var formats = map[fold.Kind]format{
	fold.Float64: {11, 52}, fold.Float32: {8, 23},
	fold.Float16: {5, 10}, fold.BFloat16: {8, 7},
	fold.Float8E4M3: {4, 3}, fold.Float8E5M2: {5, 2},
}

func (g *generator) float(f format, position int) uint64 {
	choice, v := g.random.Uint64(), g.random.Uint64()
	sign := choice >> 63 << (f.exponent + f.fraction)
	unit := uint64(1) << f.fraction // of the exponent field
	one := (1<<(f.exponent-1) - 1) * unit
	top := (1<<f.exponent - 1) * unit // infinity, where there is one
	fraction := v & (unit - 1)
	switch positionClass(position) {
	case 0:
		return sign | [...]uint64{0, 1, unit, one, top - 1, top, top + 1, top + unit - 1}[choice%8]
	case 1:
		return sign
	case 2: // subnormal, or just above
		return sign | v&(2*unit-1)
	case 3:
		return sign | v&(top+unit-1)
	case 4, 5: // few bits, so that results often lie halfway in a narrower format
		drop := choice >> 8 % f.fraction
		return sign | (one + choice&1*unit) | fraction>>drop<<drop
	case 6: // neighbours of one
		return sign | (one + choice%5 - 2)
	default:
		spread := f.exponent
		if g.code == fold.Prod {
			spread = 2
		}
		return sign | (one + choice%spread*unit - (spread+1)/2*unit) | fraction
	}
}

// limb writes a limb that is far from overflowing, or for some positions one near either side of that limit.
func (g *generator) limb(b []byte, position int) {
	choice, high := g.random.Uint64(), int64(g.random.Uint64())>>20
	if positionClass(position) < 3 {
		high = [...]int64{1 << 62, -1 << 62, -1 << 63, 0}[choice%4] + int64(choice>>8%3) - 1
	}
	put(b[:8], g.integer(fold.Uint64, 64, position))
	put(b[8:], uint64(high))
}

func (g *generator) loc(b []byte, kind fold.Kind, position int) {
	float, size, _ := floatsOf(kind)
	choice := g.random.Uint64()
	var v uint64
	switch {
	case float != fold.Opaque:
		v = g.float(formats[float], position)
	case kind == fold.LocInt32:
		size, v = 4, g.integer(fold.Int32, 32, position)
	default:
		size, v = 8, g.integer(fold.Int64, 64, position)
	}
	if positionClass(position) >= 12 { // ties are certain among three operands
		v = (choice>>8&1 + 1) << (8*size - 3)
	}
	put(b[:8], 0)
	if !g.partial {
		put(b[:8], choice|1)
	}
	put(b[:size], v)
	put(b[8:], (choice%16-4)<<(choice>>4&1*40))
}
