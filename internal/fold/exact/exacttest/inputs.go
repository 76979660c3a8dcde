package exacttest

import (
	"math"
	"math/rand/v2"

	"github.com/gompirun/gompi/internal/fold/exact"
)

// A source draws the elements of one type.
type source struct {
	*rand.Rand
	terms          exact.Terms
	bits, min, max int // of the significand; the exponents of the smallest and of the largest value
}

func newSource(r *rand.Rand, t exact.Terms) source {
	if t.Width() == 4 {
		return source{r, t, 24, -149, 127}
	}
	return source{r, t, 53, -1074, 1023}
}

func (s source) between(lo, hi int) int { return lo + s.IntN(hi-lo+1) }

func (s source) signed(x float64) float64 { return math.Copysign(x, float64(s.IntN(2))-0.5) }

func (s source) narrow(x float64) float64 {
	if s.terms.Width() == 4 {
		return float64(float32(x))
	}
	return x
}

// value returns a value of either sign with an exponent from lo to hi.
func (s source) value(lo, hi int) float64 {
	significand := 1<<(s.bits-1) | s.Uint64N(1<<(s.bits-1))
	return s.signed(math.Ldexp(float64(significand), min(max(s.between(lo, hi), s.min), s.max)-s.bits+1))
}

// input returns n terms, each of whose factors comes from draw.
func (s source) input(name string, n int, draw func() float64) Input {
	operand := func() []float64 {
		xs := make([]float64, n)
		for i := range xs {
			xs[i] = s.narrow(draw())
		}
		return xs
	}
	in := Input{Name: name, Terms: s.terms, X: operand()}
	if s.terms.Operands() == 2 {
		in.Y = operand()
	}
	return in
}

// set makes term i the value x.
func (in Input) set(i int, x float64) {
	in.X[i] = x
	if in.Y != nil {
		in.Y[i] = 1
	}
}

// scatter puts the values in place of some terms.
func (s source) scatter(in Input, values ...float64) Input {
	for k, i := range s.Perm(len(in.X))[:min(len(values), len(in.X))] {
		in.set(i, s.narrow(values[k]))
	}
	return in
}

// cancel makes the terms cancel in pairs, apart from the given values, and shuffles them.
func (s source) cancel(in Input, values ...float64) Input {
	n := len(in.X)
	pairs := max(n-len(values), 0) / 2
	for i := range pairs {
		in.X[pairs+i] = -in.X[i]
		if in.Y != nil {
			in.Y[pairs+i] = in.Y[i]
		}
	}
	for i := 2 * pairs; i < n; i++ {
		in.set(i, s.narrow(append(values, 0)[i-2*pairs]))
	}
	s.Shuffle(n, func(i, j int) {
		in.X[i], in.X[j] = in.X[j], in.X[i]
		if in.Y != nil {
			in.Y[i], in.Y[j] = in.Y[j], in.Y[i]
		}
	})
	return in
}

// Ordinary returns n terms whose factors have the standard normal distribution.
func Ordinary(r *rand.Rand, t exact.Terms, n int) Input {
	return newSource(r, t).input("ordinary", n, r.NormFloat64)
}

// Wide returns n terms whose factors have exponents from -span/2 to span/2, as far as the type has them.
func Wide(r *rand.Rand, t exact.Terms, n, span int) Input {
	s := newSource(r, t)
	return s.input("wide", n, func() float64 { return s.value(max(-span/2, s.min), min(span/2, s.max)) })
}

// Hard returns an input of n terms for each way in which a sum can go wrong.
func Hard(r *rand.Rand, t exact.Terms, n int) []Input {
	s := newSource(r, t)
	within := func(name string, lo, hi int) Input {
		return s.input(name, n, func() float64 { return s.value(lo, hi) })
	}
	oneOf := func(name string, values ...float64) Input {
		return s.input(name, n, func() float64 { return values[r.IntN(len(values))] })
	}
	anywhere, negativeZero := s.between(s.min, s.max), math.Copysign(0, -1)
	ones := math.Ldexp(1<<53-math.Ldexp(1, 53-s.bits), -52) // the largest value below 2
	power, largest := math.Ldexp(1, anywhere), math.Ldexp(ones, s.max)
	tie, tieExponent := s.value(0, 0), s.between(s.min+60, s.max-1)
	negativeZeros := func(name string) Input {
		in := oneOf(name, 0)
		for i := range in.X {
			in.set(i, negativeZero)
		}
		return in
	}
	return []Input{
		Ordinary(r, t, n),
		within("every exponent", s.min, s.max),
		within("a band of exponents", anywhere-r.IntN(120), anywhere),
		within("a wide band of exponents", -s.between(20, 250), s.between(20, 250)),
		within("subnormal", s.min, s.min+s.bits+2),
		within("near overflow", s.max-r.IntN(8), s.max),
		within("products near underflow", (s.min+s.bits)/2-4, (s.min+s.bits)/2+s.between(0, 40)),
		within("products near overflow", s.max/2-6, s.max/2-s.between(-1, 4)),
		oneOf("carries", ones*power),
		oneOf("borrows", -ones*power, power),
		oneOf("the largest value", largest),
		oneOf("sparse", 0, 0, negativeZero, s.value(-9, 9), s.value(s.min, s.min+9)),
		s.scatter(within("outliers", -3, 3), s.value(s.min, s.max), s.value(s.min, s.max), s.value(s.min, s.max)),
		s.cancel(within("cancels to zero", -60, 60)),
		s.cancel(within("cancels to a little", s.min, s.max), s.value(s.min, 0)),
		s.cancel(within("overflows on the way", s.max-1, s.max), s.value(-9, 9)),
		s.cancel(within("a tie", -99, 99), math.Ldexp(tie, tieExponent), s.signed(math.Ldexp(1, tieExponent-53))),
		s.cancel(within("nearly a tie", -99, 99), tie, s.signed(0x1p-53), s.value(s.min, -110)),
		oneOf("zeros", 0, negativeZero),
		negativeZeros("negative zeros"),
		s.scatter(negativeZeros("one positive zero"), 0),
		s.scatter(negativeZeros("negative zeros and a pair"), power, -power),
		s.scatter(within("an infinity", -9, 9), s.signed(math.Inf(1))),
		s.scatter(within("both infinities", -9, 9), math.Inf(1), math.Inf(-1)),
		s.scatter(within("a NaN", -9, 9), s.signed(math.NaN())),
		oneOf("zeros and infinities", 0, negativeZero, 1, math.Inf(1)),
	}
}
