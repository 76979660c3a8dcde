package foldtest

import (
	"math"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// fields overwrites every number that p reads from an element. It often picks edge cases: a zero,
// a limit of some type, or a shift count.
func (g *generator) fields(element []byte, p *ir.Program) {
	for _, s := range p.Steps {
		if s.Op <= ir.Right {
			put(element[s.Imm:][:s.Type.Size], g.field(s.Type))
		}
	}
}

var (
	// powers are the exponents of two around which integers and floats run out of bits.
	powers        = []int{0, 1, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64}
	specialFloats = []float64{
		0, 0, 0.5, math.Inf(1), math.NaN(), math.MaxFloat32, math.MaxFloat64,
		math.SmallestNonzeroFloat32, math.SmallestNonzeroFloat64, 0x1p-126, 0x1p-1022,
	}
)

func (g *generator) field(t ir.Type) uint64 {
	below := func(n int) int { return int(g.random.Uint64() % uint64(n)) }
	sort, power, beside, sign := below(4), powers[below(len(powers))], below(3)-1, 1-2*below(2)
	if sort == 0 {
		return g.random.Uint64()
	}
	if t.Class != ir.Float {
		return uint64(sign * (1<<power + beside))
	}
	f := specialFloats[below(len(specialFloats))]
	switch sort {
	case 1:
		f = math.Ldexp(1, power) + float64(below(3)-1)
	case 2:
		f = math.Ldexp(float64(g.random.Uint64()), below(12)-68)
	}
	f = math.Copysign(f, float64(sign))
	if t.Size == 4 {
		return uint64(math.Float32bits(float32(f))) + uint64(beside*below(2))
	}
	return math.Float64bits(f) + uint64(beside*below(2))
}
