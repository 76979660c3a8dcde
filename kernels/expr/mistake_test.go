package expr_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// refused wants the definition to fail, blaming the line of the call.
func refused[T any](t *testing.T, says string, f func(x, y expr.Value[T]) expr.Value[T]) {
	t.Helper()
	_, _, line, _ := runtime.Caller(1)
	op, err := expr.Define("mine", f)
	if want := fmt.Sprintf(`expr: defining operator "mine": mistake_test.go:%d: %s`, line, says); err == nil || err.Error() != want {
		t.Errorf("got  %v\nwant %s", err, want)
	}
	if op != (reduce.Op{}) {
		t.Errorf("got the operator %v with the error", op)
	}
}

type pair struct {
	Sum   float64
	Count int
}

type (
	whole = expr.Value[int32]
	float = expr.Value[float64]
	two   = expr.Value[pair]
)

func TestMistakesAreReportedWithTheirLine(t *testing.T) {
	var foreign whole
	expr.MustDefine("other", func(x, _ whole) whole { foreign = x; return x })
	one := expr.Const(1.0)

	refused(t, "Sqrt: it takes floats, not int32", func(x, y whole) whole { return x.Sqrt().Add(y).Abs() })
	refused(t, "FMA: it takes floats, not int32", func(x, y whole) whole { _ = x.FMA(y, y); return x })
	refused(t, "Shl: it takes integers, not float64", func(x, _ float) float { return x.Add(one.Shl(one)) })
	refused(t, "Xor: it takes integers and bools, not float64", func(x, y float) float { return x.Xor(y) })
	refused(t, "Add: it takes integers and floats, not expr_test.pair", func(x, y two) two { return x.Add(y) })
	refused(t, "Add: the zero Value stands for nothing", func(x, _ whole) whole { return whole{}.Add(x) })
	refused(t, "Add: a Value comes from another definition", func(x, _ whole) whole { return foreign.Add(x) })
	refused(t, "Convert: it gives integers and floats, not bool", func(x, y whole) whole { return expr.Select(expr.Convert[bool](x), x, y) })
	refused(t, "Convert: it takes integers, floats and bools, not expr_test.pair", func(x, _ two) two { expr.Convert[int](x); return x })
	refused(t, "Bitcast: float64 has 8 bytes, and int32 has 4", func(_, _ whole) whole { return expr.Bitcast[int32](one) })
	refused(t, `Field: expr_test.pair has no field "sum", only Sum, Count`, func(x, _ two) two { expr.Field[float64](x, "sum"); return x })
	refused(t, "Field: field Count of expr_test.pair is int, not int64", func(x, _ two) two { expr.Field[int64](x, "Count"); return x })
	refused(t, "Field: int32 is not a struct", func(x, _ whole) whole { return expr.Field[int32](x, "Sum") })
	refused(t, "Index: expr_test.pair has 2 parts, and no part 2", func(x, _ two) two { expr.Index[int](x, 2); return x })
	refused(t, "Make: expr_test.pair has 2 parts, not 1", func(_, _ two) two { return expr.Make[pair](one) })
	refused(t, "Make: field Count of expr_test.pair is int, not float64", func(_, _ two) two { return expr.Make[pair](one, one) })
	refused(t, "Make: the zero Value stands for nothing", func(_, _ two) two { return expr.Make[pair](one, nil) })
	refused(t, "Make: int32 has no parts", func(x, _ whole) whole { return expr.Make[int32](x) })
	refused(t, "Const: string is not a number or a bool, nor a struct or an array of them", func(_, _ whole) whole { return expr.Index[int32](expr.Const(""), 0) })
}

func first[T any](x, _ expr.Value[T]) expr.Value[T] { return x }

func failure[T any](name string, f func(x, y expr.Value[T]) expr.Value[T]) error {
	_, err := expr.Define(name, f)
	return err
}

func TestBadDefinitions(t *testing.T) {
	var foreign whole
	expr.MustDefine("other", func(x, _ whole) whole { foreign = x; return x })
	for says, err := range map[string]error{
		"needs a name":                    failure("", first[int]),
		"the function is nil":             failure[int]("a", nil),
		"contains pointers":               failure("a", first[struct{ P *int }]),
		"has size 0":                      failure("a", first[struct{}]),
		"257 bytes, and the limit is 256": failure("a", first[[257]byte]),
		"Float16 is a 16- or 8-bit float": failure("a", first[[2]reduce.Float16]),
		"the result: the zero Value":      failure("a", func(_, _ whole) whole { return whole{} }),
		"the result: a Value comes from":  failure("a", func(_, _ whole) whole { return foreign }),
		"4097 operations, and the limit is 4096": failure("a", func(x, y whole) whole {
			for range 4095 {
				x = x.Mul(y)
			}
			return x
		}),
	} {
		if err == nil || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), "mistake_test.go:") {
			t.Errorf("got %v, want %q and a place", err, says)
		}
	}
	err := reduce.Apply(expr.MustDefine("a", first[int32]), []uint32{0}, []uint32{0})
	if err == nil || !strings.Contains(err.Error(), "is for int32, not uint32") {
		t.Errorf("an operator on another type: got %v", err)
	}
	defer func() {
		if err, _ := recover().(error); err == nil || !strings.Contains(err.Error(), "needs a name") {
			t.Errorf("MustDefine panicked with %v", err)
		}
	}()
	expr.MustDefine("", first[int])
}
