//go:build !amd64

package exact

import "github.com/gompirun/gompi/internal/fold/simd"

// hasFMA only affects speed here, since math.FMA is exact on any CPU.
const hasFMA = true

func load(_ simd.Level, t Terms, j *job) { portableLoad(t, j) }

func split(_ simd.Level, j *job) { portableSplit(j) }
