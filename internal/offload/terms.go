package offload

import (
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
)

// Terms is the operands of an exact sum: the elements of one vector, or the products of those of two.
type Terms struct {
	kernel   *fold.Kernel // Sum on the elements' type
	kind     exact.Terms
	views    [2]View
	distinct int // of the views: 1 also if they are the same
}

// TermsOf checks the one or two operands of an exact sum.
func TermsOf[T float32 | float64](operands ...View) (t Terms, err error) {
	if t.kernel, err = fold.Resolve[T](fold.Builtin(fold.Sum)); err != nil {
		return t, err
	}
	width, x, y := t.kernel.Type.Size, operands[0], operands[len(operands)-1]
	for i, v := range operands {
		if err := v.Readable(); err != nil {
			return t, fmt.Errorf("%c: %w", "xy"[i], err)
		}
	}
	if x.size != y.size {
		return t, fmt.Errorf("x has %d elements and y has %d", x.size/width, y.size/width)
	}
	t.kind, t.views, t.distinct = exact.TermsOf(width, len(operands)), [2]View{x, y}, 2
	if _, same := Overlap(x, y); same {
		t.distinct = 1
	}
	return t, nil
}

// Hold keeps the operands from being released until Drop.
func (t *Terms) Hold() error {
	if err := t.views[0].Hold(); err != nil {
		return err
	}
	err := t.views[1].Hold()
	if err != nil {
		t.views[0].Drop()
	}
	return err
}

// Drop undoes a Hold that has succeeded.
func (t *Terms) Drop() {
	t.views[0].Drop()
	t.views[1].Drop()
}

func (t *Terms) operands() []View { return t.views[:t.distinct] }
