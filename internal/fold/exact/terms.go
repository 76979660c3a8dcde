package exact

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/simd"
)

// Terms says what is added to a sum: the elements of one vector, or the products of those of two.
type Terms uint8

// The kinds of terms.
const (
	Float32s Terms = iota
	Float64s
	Float32Products
	Float64Products
	Kinds // how many there are
)

// TermsOf returns the kind of terms that one or two operands with elements of this many bytes have.
func TermsOf(width, operands int) Terms { return Terms(2*(operands-1) + width/8) }

// Width returns the size of an element in bytes.
func (t Terms) Width() int { return 4 << (t % 2) }

// Operands returns 2 for products, and otherwise 1.
func (t Terms) Operands() int { return 1 + int(t/2) }

func (t Terms) String() string {
	return [Kinds]string{"float32", "float64", "float32_products", "float64_products"}[t]
}

// Add adds n terms from x, and from y if they are products, at a level that the CPU runs. The value of the sum
// does not depend on the level.
func (s *Sum) Add(level simd.Level, t Terms, x, y unsafe.Pointer, n int) { s.add(level, t, x, y, n) }

// effort counts what it took to add some terms.
type effort struct {
	passes int // of split, each over one block
	singly int // values that were added one at a time
}

func (s *Sum) add(level simd.Level, t Terms, x, y unsafe.Pointer, n int) effort {
	if n < minBlockTerms || t == Float64Products && !hasFMA {
		s.addSingly(t, x, y, 0, n)
		return effort{singly: n}
	}
	return s.addBlocks(level, t, x, y, n)
}

// addSingly adds the terms from first up to end, one at a time.
func (s *Sum) addSingly(t Terms, x, y unsafe.Pointer, first, end int) {
	switch t {
	case Float32s:
		addEach(s, elements[float32](x, first, end))
	case Float64s:
		addEach(s, elements[float64](x, first, end))
	case Float32Products:
		addEachProduct(s, elements[float32](x, first, end), elements[float32](y, first, end))
	default:
		addEachProduct(s, elements[float64](x, first, end), elements[float64](y, first, end))
	}
}

func elements[T float32 | float64](p unsafe.Pointer, first, end int) []T {
	return unsafe.Slice((*T)(p), end)[first:]
}
