package exact_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/test/seed"
)

func pointer(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

func add(s *exact.Sum, level fold.Level, in exacttest.Input) (passes, singly int) {
	x, y := in.Bytes()
	return s.AddAndCount(level, in.Terms, pointer(x), pointer(y), len(in.X))
}

func sumOf(level fold.Level, in exacttest.Input) *exact.Sum {
	s := new(exact.Sum)
	add(s, level, in)
	return s
}

func values(xs ...float64) exacttest.Input { return exacttest.Input{Terms: exact.Float64s, X: xs} }

// products takes the factors of each term in turn.
func products(factors ...float64) exacttest.Input {
	in := exacttest.Input{Terms: exact.Float64Products}
	for pair := range slices.Chunk(factors, 2) {
		in.X, in.Y = append(in.X, pair[0]), append(in.Y, pair[1])
	}
	return in
}

func TestDocumentedResults(t *testing.T) {
	const largest, smallest = math.MaxFloat64, math.SmallestNonzeroFloat64
	inf, nan, negativeZero := math.Inf(1), math.NaN(), math.Copysign(0, -1)
	for name, c := range map[string]struct {
		in   exacttest.Input
		want float64
	}{
		"empty":                         {values(), 0},
		"cancellation":                  {values(1e100, 1, -1e100), 1},
		"a tie goes down to even":       {values(1, 0x1p-53), 1},
		"a tie goes up to even":         {values(1+0x1p-52, 0x1p-53), 1 + 0x1p-51},
		"just above a tie":              {products(1, 1, 0x1p-53, 1, smallest, smallest), 1 + 0x1p-52},
		"just below a tie":              {products(1+0x1p-52, 1, 0x1p-53, 1, -smallest, smallest), 1 + 0x1p-52},
		"rounding to the next exponent": {values(2, -0x1p-54), 2},
		"overflow on the way":           {values(largest, largest, -largest), largest},
		"overflow":                      {values(-largest, -0x1p970), -inf},
		"just below overflow":           {values(largest, 0x1p970, -smallest), largest},
		"products that overflow":        {products(largest, largest, 3, 1, -largest, largest), 3},
		"the largest product":           {products(largest, largest), inf},
		"products that underflow":       {products(smallest, 0.5, smallest, 0.25, smallest, 0.25), smallest},
		"half the smallest":             {products(smallest, 0.5), 0},
		"over half the smallest":        {products(smallest, 0.5, smallest, smallest), smallest},
		"a negative underflow":          {products(-smallest, smallest), negativeZero},
		"the largest subnormal":         {values(0x1p-1022, -smallest), 0x1p-1022 - smallest},
		"rounding up to a normal":       {products(0x1p-1022, 1, -smallest, 0.5), 0x1p-1022},
		"negative zeros":                {values(negativeZero, negativeZero), negativeZero},
		"both zeros":                    {values(negativeZero, 0), 0},
		"opposites":                     {values(-1, 1, negativeZero), 0},
		"products that are -0":          {products(-3, 0, negativeZero, 2), negativeZero},
		"a product of negative zeros":   {products(negativeZero, negativeZero), 0},
		"an infinity beats overflow":    {values(largest, largest, -inf), -inf},
		"equal infinities":              {values(inf, 1, inf), inf},
		"both infinities":               {values(inf, -inf), nan},
		"NaN":                           {values(inf, nan), nan},
		"infinity times zero":           {products(inf, 0), nan},
		"infinity times a subnormal":    {products(-smallest, inf), -inf},
	} {
		if err := (exacttest.Result{Rounded: c.want}).CheckRounded(sumOf(fold.None, c.in).Float64()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if err := c.in.Sum().CheckRounded(c.want); err != nil {
			t.Errorf("%s: math/big disagrees with the table: %v", name, err)
		}
	}
}

func TestHardInputsAtEveryLevel(t *testing.T) {
	r := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	for terms := range exact.Kinds {
		for _, n := range []int{1, 2, 3, 48, 49 + r.IntN(100), exact.BlockTerms, 1 + r.IntN(5*exact.BlockTerms), 3*exact.BlockTerms - 1} {
			for _, in := range exacttest.Hard(r, terms, n) {
				want := in.Sum()
				for _, level := range fold.Levels() {
					if err := want.Check(sumOf(level, in)); err != nil {
						t.Errorf("%v, at level %v: %v", in, level, err)
					}
				}
			}
		}
	}
}

func TestEverySplitGivesTheSameSum(t *testing.T) {
	r, levels := rand.New(rand.NewPCG(seed.Fresh(t), 0)), fold.Levels()
	for terms := range exact.Kinds {
		for _, in := range exacttest.Hard(r, terms, 130) {
			want := in.Sum()
			for cut := range len(in.X) + 1 {
				s, rest := sumOf(levels[r.IntN(len(levels))], in.Slice(0, cut)), in.Slice(cut, len(in.X))
				level := levels[r.IntN(len(levels))]
				if r.IntN(2) == 0 {
					s.Merge(sumOf(level, rest))
				} else {
					add(s, level, rest)
				}
				if err := want.Check(s); err != nil {
					t.Fatalf("%v, cut at %d: %v", in, cut, err)
				}
			}
		}
	}
}

// A block has its units from its largest exponent, and there are thresholds near both ends of the range.
func TestEveryLargestExponent(t *testing.T) {
	r := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	for exponent := -1080; exponent <= 1023; exponent++ {
		top, sign := math.Ldexp(2-0x1p-52, exponent), float64(2*r.IntN(2)-1)
		plain, factors := values(sign*top), products(sign*top, 1)
		for range 47 {
			plain.X = append(plain.X, math.Ldexp(2*r.Float64()-1, exponent-r.IntN(3)*r.IntN(56)))
			factors.X, factors.Y = append(factors.X, math.Ldexp(1+r.Float64(), exponent/2)), append(factors.Y, math.Ldexp(r.Float64()-2, exponent-exponent/2))
		}
		for _, in := range []exacttest.Input{plain, factors} {
			want := in.Sum()
			for _, level := range fold.Levels() {
				if err := want.Check(sumOf(level, in)); err != nil {
					t.Fatalf("%v up to 2^%d, at level %v: %v", in.Terms, exponent, level, err)
				}
			}
		}
	}
}

func TestMergingWithItselfDoublesUntilALimbOverflows(t *testing.T) {
	s, want := sumOf(fold.None, values(-0.1, 0x1p-90)), -0.1
	for doublings := range 200 {
		switch got := s.Float64(); {
		case got != want && (doublings < 62 || !math.IsNaN(got)):
			t.Fatalf("after %d doublings the sum is %g, want %g", doublings, got, want)
		case math.IsNaN(got):
			want = got
		}
		s.Merge(s)
		want *= 2
	}
	add(s, fold.None, values(1))
	if !math.IsNaN(s.Float64()) {
		t.Errorf("after 200 doublings the sum is %g, want NaN", s.Float64())
	}
}

func TestTermsOf(t *testing.T) {
	for terms := range exact.Kinds {
		if got := exact.TermsOf(terms.Width(), terms.Operands()); got != terms {
			t.Errorf("%d operands with elements of %d bytes give %v, want %v", terms.Operands(), terms.Width(), got, terms)
		}
	}
}
