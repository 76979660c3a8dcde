package simd

import "strconv"

// Level is a set of vector instructions.
type Level uint8

// The levels. A CPU that runs one runs those before it.
const (
	None Level = iota
	AVX2
	AVX512
)

func (l Level) String() string {
	if l > AVX512 {
		return "Level(" + strconv.Itoa(int(l)) + ")"
	}
	return [...]string{"none", "avx2", "avx512"}[l]
}

// features says what both the CPU and the operating system support.
type features struct {
	avx2, f16c                            bool
	avx512F, avx512BW, avx512DQ, avx512VL bool
}

func (f features) best() Level {
	switch {
	case !f.avx2 || !f.f16c:
		return None
	case !f.avx512F || !f.avx512BW || !f.avx512DQ || !f.avx512VL:
		return AVX2
	default:
		return AVX512
	}
}

var best = detect().best()

// Best returns the highest level that this CPU runs.
func Best() Level { return best }
