package fold

import (
	"strings"
	"testing"
)

func TestParseLevel(t *testing.T) {
	for _, c := range []struct {
		name, env  string
		best, want Level
		err        string
	}{
		{best: AVX512, want: AVX512},
		{env: "avx2", best: AVX512, want: AVX2},
		{env: "auto", best: AVX2, want: AVX2},
		{name: "auto", env: "none", best: AVX2, want: AVX2},
		{name: "none", env: "nonsense", best: AVX2, want: None},
		{name: "avx512", best: AVX2, err: `SIMD level "avx512" is not supported by this CPU: use one of auto, none, avx2`},
		{env: "sse", best: None, err: `GOMPI_SIMD "sse" is unknown: use one of auto, none`},
	} {
		t.Setenv(levelVariable, c.env)
		got, err := parseLevel(c.name, c.best)
		if got != c.want || (err == nil) != (c.err == "") || err != nil && err.Error() != c.err {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func TestEnvironmentAppliesAtFirstUse(t *testing.T) {
	defer chosen.Store(chosen.Swap(0))
	t.Setenv(levelVariable, "fastest")
	for range 2 {
		if _, err := Resolve[float32](Builtin(Sum)); err == nil || !strings.Contains(err.Error(), levelVariable) || Active() != None {
			t.Fatalf("with a bad value: level %v, error %v", Active(), err)
		}
	}
	t.Setenv(levelVariable, "none")
	if _, err := Resolve[float32](Builtin(Sum)); err != nil || Active() != None {
		t.Fatalf("with none: level %v, error %v", Active(), err)
	}
	best := Levels()[len(Levels())-1]
	if err := SetLevel("auto"); err != nil || Active() != best {
		t.Fatalf("after SetLevel: level %v, error %v", Active(), err)
	}
	if err := SetLevel("fastest"); err == nil || Active() != best {
		t.Fatalf("after a bad SetLevel: level %v, error %v", Active(), err)
	}
}

// Routines are found by name, and a miss would cost speed but fail nothing else.
func TestKernelsFindTheirRoutines(t *testing.T) {
	if copyRoutine == 0 && len(Levels()) == 1 {
		t.Skip("no assembly for this architecture")
	}
	for _, k := range append(Builtins(), Derived()...) {
		kind := k.Type.Kind
		if kind >= LocInt32 || k.Code == Prod && (kind == Complex64 || kind == Complex128) {
			continue
		}
		for _, from := range []bool{false, true} {
			for _, to := range []bool{false, true} {
				partly := kind <= Uint64 && k.Code == Avg && !to || (kind == Float8E4M3 || kind == Float8E5M2) && !to && !k.IsWide()
				if found := k.routines.of(from, to) != 0; found == partly {
					t.Errorf("%s on %v, from partial %v, to partial %v: routine found is %v", k.Name, kind, from, to, found)
				}
			}
		}
	}
}
