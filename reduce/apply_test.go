package reduce_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/reduce"
)

// term is an expression, padded with zeros.
type term [64]byte

func (x term) String() string { return strings.TrimRight(string(x[:]), "\x00") }

func termOf(text string) (x term) {
	copy(x[:], text)
	return x
}

var bracket = reduce.Func("bracket", func(dst, x, y []term) {
	for i := range dst {
		dst[i] = termOf("(" + x[i].String() + y[i].String() + ")")
	}
})

func TestOrderWithAnySourceAsDestination(t *testing.T) {
	for i, want := range []string{"a", "(ab)", "((ab)c)", "((ab)(cd))", "(((ab)(cd))e)", "(((ab)(cd))(ef))", "(((ab)(cd))((ef)g))"} {
		for in := range i + 1 {
			srcs := make([][]term, i+1)
			for j := range srcs {
				srcs[j] = []term{termOf(string(rune('a' + j)))}
			}
			must(t, reduce.Apply(bracket, srcs[in], srcs...))
			for j, src := range srcs {
				if got := src[0].String(); j == in && got != want || j != in && got != string(rune('a'+j)) {
					t.Errorf("for %s into source %d, source %d holds %s", want, in, j, got)
				}
			}
		}
	}
}

func TestNamedTypes(t *testing.T) {
	type (
		celsius float32
		flag    bool
		half    reduce.Float16
		best    reduce.Loc[celsius]
	)
	expect[celsius](t, reduce.Avg, 1.5, 1, 2)
	expect[flag](t, reduce.Or, true, false, true)
	expect(t, reduce.Sum, half(reduce.NewFloat16(3)), half(reduce.NewFloat16(1)), half(reduce.NewFloat16(2)))
	expect(t, reduce.MaxLoc, best{2, 1}, best{1, 0}, best{2, 1})
}

func TestBadArguments(t *testing.T) {
	x, y := []float32{1, 2, 3}, []float32{4, 5, 6}
	first := func(dst, x, _ []float32) { copy(dst, x) }
	for says, err := range map[string]error{
		"no sources":                         reduce.Apply(reduce.Sum, x),
		"source 1 has 2 elements, dst has 3": reduce.Apply(reduce.Sum, x, y, y[:2]),
		"source 0 partly overlaps":           reduce.Apply(reduce.Sum, x[1:], x[:2]),
		"source 1 partly overlaps":           reduce.Apply(reduce.Sum, x[:2], y[:2], x[1:]),
		"the zero Op":                        reduce.Apply(reduce.Op{}, x, y),
		"BitAnd is not defined on float32":   reduce.Apply(reduce.BitAnd, x, y),
		"Min is not defined on complex64":    reduce.Apply[complex64](reduce.Min, nil, nil),
		"user operators only":                reduce.Apply[reduce.Loc[int8]](reduce.MinLoc, nil, nil),
		"string contains pointers":           reduce.Apply[string](reduce.Sum, nil, nil),
		"size 0":                             reduce.Apply[struct{}](reduce.Sum, nil, nil),
		"needs a name":                       reduce.Apply(reduce.Func("", first), x, y),
		"nil function":                       reduce.Apply(reduce.Func[float32]("none", nil), x, y),
		`"bracket" is for reduce_test.term`:  reduce.Apply(bracket, x, y),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
	if !slices.Equal(x, []float32{1, 2, 3}) {
		t.Errorf("refused calls left %v", x)
	}
}

func TestSourcesMayOverlapEachOtherAndTouchDst(t *testing.T) {
	x := []int32{1, 2, 3, 0, 0}
	must(t, reduce.Apply(reduce.Sum, x[3:], x[:2], x[1:3]))
	must(t, reduce.Apply(reduce.Sum, x[:0], nil, x[1:1]))
	if want := []int32{1, 2, 3, 3, 5}; !slices.Equal(x, want) {
		t.Errorf("got %v, want %v", x, want)
	}
}

func TestApplyDoesNotAllocate(t *testing.T) {
	dst, src := make([]float32, 100), slices.Repeat([]float32{1}, 100)
	if n := testing.AllocsPerRun(10, func() { must(t, reduce.Apply(reduce.Sum, dst, src, src, src)) }); n != 0 || dst[99] != 3 {
		t.Errorf("%g allocations, and a sum of %g", n, dst[99])
	}
}
