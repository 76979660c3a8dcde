package simd

import "golang.org/x/sys/cpu"

func detect() features {
	x := &cpu.X86
	return features{
		avx2: x.HasAVX2, f16c: x.HasF16C,
		avx512F: x.HasAVX512F, avx512BW: x.HasAVX512BW, avx512DQ: x.HasAVX512DQ, avx512VL: x.HasAVX512VL,
	}
}
