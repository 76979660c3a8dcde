//go:build !amd64

package column

var routineNames []string

func avx2Run(*tile) { panic("column: no AVX2 on this architecture") }
