package exact

import "golang.org/x/sys/cpu"

// hasFMA reports whether the CPU has a fused multiply-add, which the SIMD levels do not promise.
var hasFMA = cpu.X86.HasFMA
