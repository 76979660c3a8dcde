package simd

import "testing"

func TestBestNeedsEveryFeature(t *testing.T) {
	for name, c := range map[string]struct {
		remove func(*features)
		want   Level
	}{
		"nothing":     {func(*features) {}, AVX512},
		"F":           {func(f *features) { f.avx512F = false }, AVX2},
		"BW":          {func(f *features) { f.avx512BW = false }, AVX2},
		"DQ":          {func(f *features) { f.avx512DQ = false }, AVX2},
		"VL":          {func(f *features) { f.avx512VL = false }, AVX2},
		"BW, DQ, VL":  {func(f *features) { f.avx512BW, f.avx512DQ, f.avx512VL = false, false, false }, AVX2},
		"F16C":        {func(f *features) { f.f16c = false }, None},
		"AVX2":        {func(f *features) { f.avx2 = false }, None},
		"any of them": {func(f *features) { *f = features{} }, None},
	} {
		f := features{true, true, true, true, true, true}
		c.remove(&f)
		if got := f.best(); got != c.want {
			t.Errorf("lacking %s: level %v, want %v", name, got, c.want)
		}
	}
}
