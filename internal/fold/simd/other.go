//go:build !amd64

package simd

var (
	routineNames []string
	binaryForms  [1]Binary
)

func detect() features { return features{} }

func runAVX2(Routine, *Job)   { panic("simd: no AVX2 on this architecture") }
func runAVX512(Routine, *Job) { panic("simd: no AVX-512 on this architecture") }

func runBinary(Binary, *byte, *byte, *byte, int) { panic("simd: no AVX2 on this architecture") }
