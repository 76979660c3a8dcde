package fold_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/reduce"
)

func resolve[T any](tb testing.TB, op fold.Op) *fold.Kernel {
	tb.Helper()
	k, err := fold.Resolve[T](op)
	check(tb, err)
	return k
}

func typeOf[T any](t *testing.T) *fold.Type {
	t.Helper()
	typ, err := fold.TypeOf[T]()
	check(t, err)
	return typ
}

func failure[T any](op fold.Op) error {
	_, err := fold.Resolve[T](op)
	return err
}

func TestKinds(t *testing.T) {
	type (
		celsius float32
		half    reduce.Float16
		reading reduce.Loc[celsius]
		boxed   struct{ x reduce.Float16 }
	)
	word := strconv.Itoa(strconv.IntSize)
	for typ, want := range map[*fold.Type]string{
		typeOf[bool](t): "bool", typeOf[byte](t): "uint8", typeOf[int16](t): "int16", typeOf[complex128](t): "complex128",
		typeOf[int](t): "int" + word, typeOf[uint](t): "uint" + word, typeOf[uintptr](t): "uint" + word,
		typeOf[celsius](t): "float32", typeOf[half](t): "float16", typeOf[reading](t): "locfloat32",
		typeOf[reduce.BFloat16](t): "bfloat16", typeOf[reduce.Float8E4M3](t): "float8e4m3", typeOf[reduce.Float8E5M2](t): "float8e5m2",
		typeOf[reduce.Loc[int32]](t): "locint32", typeOf[reduce.Loc[int64]](t): "locint64", typeOf[reduce.Loc[float64]](t): "locfloat64",
		typeOf[reduce.Loc[uint64]](t): "opaque", typeOf[boxed](t): "opaque", typeOf[[1]float32](t): "opaque",
		typeOf[struct{ A, B int64 }](t): "opaque",
	} {
		if typ.Kind.String() != want {
			t.Errorf("%s has kind %v, want %s", typ.Name, typ.Kind, want)
		}
		if typ.Kind == fold.Opaque && typ.ID < 256 || typ.Kind != fold.Opaque && typ.ID != uint32(typ.Kind) {
			t.Errorf("%s of kind %v has ID %d", typ.Name, typ.Kind, typ.ID)
		}
	}
	if typeOf[[2]int32](t).ID == typeOf[[2]float32](t).ID {
		t.Error("two opaque types of one size share an ID")
	}
	if size := typeOf[boxed](t).Size; size != len(bytesOf([]reduce.Float16{boxed{}.x})) {
		t.Errorf("boxed has size %d", size)
	}
}

func TestMatrix(t *testing.T) {
	got := map[fold.Kind]string{}
	for _, k := range fold.Builtins() {
		got[k.Type.Kind] += " " + k.Name
		wantPartial := k.Type.Size
		if k.Type.Kind >= fold.Float16 && k.Type.Kind <= fold.Float8E5M2 {
			wantPartial = 4
		}
		if k != lookup(t, k.Type.Kind, k.Code) || k.ID != uint32(k.Code) || k.PartialSize != wantPartial {
			t.Errorf("%s on %s: ID %d, partial size %d, or Lookup disagrees", k.Name, k.Type.Name, k.ID, k.PartialSize)
		}
	}
	for want, kinds := range map[string][]fold.Kind{
		"":            {fold.Opaque},
		" And Or Xor": {fold.Bool},
		" Sum Prod Min Max Avg And Or Xor BitAnd BitOr BitXor": {
			fold.Int8, fold.Int16, fold.Int32, fold.Int64, fold.Uint8, fold.Uint16, fold.Uint32, fold.Uint64,
		},
		" Sum Prod Min Max Avg": {fold.Float32, fold.Float64, fold.Float16, fold.BFloat16, fold.Float8E4M3, fold.Float8E5M2},
		" Sum Prod Avg":         {fold.Complex64, fold.Complex128},
		" MinLoc MaxLoc":        {fold.LocInt32, fold.LocInt64, fold.LocFloat32, fold.LocFloat64},
	} {
		for _, kind := range kinds {
			if got[kind] != want {
				t.Errorf("%v has operators%s, want%s", kind, got[kind], want)
			}
		}
	}
}

func TestResolveErrors(t *testing.T) {
	sum := fold.Builtin(fold.Sum)
	_, badKind := fold.Lookup(200, fold.Sum)
	_, badCode := fold.Lookup(fold.Int8, 200)
	for _, c := range []struct {
		err  error
		want string
	}{
		{failure[float32](fold.Op{}), "the zero Op"},
		{failure[float32](fold.Builtin(fold.User)), "the zero Op"},
		{failure[float32](fold.Builtin(fold.BitAnd)), "BitAnd is not defined on float32, which takes Sum, Prod, Min, Max, Avg"},
		{failure[[2]struct{ A int8 }](sum), "[2]struct { A int8 }, which takes user operators only"},
		{failure[[2]bool](sum), "Sum is not defined on [2]bool, which takes And, Or, Xor"},
		{failure[string](sum), "string contains pointers"},
		{failure[[2]struct{ P *int }](sum), "contains pointers"},
		{failure[any](sum), "contains pointers"},
		{failure[struct{}](sum), "size 0"},
		{failure[int32](subtraction), `"subtraction" is for uint32, not int32`},
		{failure[int](fold.Func[int]("f", nil)), "nil function"},
		{failure[int](fold.Func("", func(_, _, _ []int) {})), "needs a name"},
		{failure[int](fold.Func("f", func(_, _, _ []*int) {})), "*int contains pointers"},
		{badKind, "Kind(200)"},
		{badCode, "Code(200) is not defined on int8"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("got error %v, want one with %q", c.err, c.want)
		}
	}
}

func TestUserKernel(t *testing.T) {
	f := func(_, _, _ []reduce.Float16) {}
	id := func(name string) uint32 { return resolve[reduce.Float16](t, fold.Func(name, f)).ID }
	if ids := []uint32{id("a"), id("a"), id("b")}; ids[0] != ids[1] || ids[0] == ids[2] || slices.Min(ids) < 256 {
		t.Errorf("operators a, a and b have IDs %v", ids)
	}
	if k := resolve[reduce.Float16](t, fold.Func("a", f)); k.Code != fold.User || k.Name != "a" || k.PartialSize != 2 {
		t.Errorf("code %v, name %q, partial size %d", k.Code, k.Name, k.PartialSize)
	}
}

func TestResolveIsStableAndDoesNotAllocate(t *testing.T) {
	for _, op := range []fold.Op{fold.Builtin(fold.Max), subtraction} {
		first := resolve[uint32](t, op)
		allocs := testing.AllocsPerRun(10, func() {
			if k, _ := fold.Resolve[uint32](op); k != first {
				t.Errorf("%v resolves to another kernel", op)
			}
		})
		if allocs != 0 {
			t.Errorf("%v: %v allocations", op, allocs)
		}
	}
}
