package fold_test

import (
	"fmt"
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
)

func BenchmarkResolveAndTinyFold(b *testing.B) {
	for _, n := range []int{2, 4, 8} {
		b.Run(fmt.Sprint(n, "sources"), func(b *testing.B) {
			op, values := fold.Builtin(fold.Sum), make([][2]float32, n+1)
			var operands []unsafe.Pointer
			for i := range values {
				operands = append(operands, unsafe.Pointer(&values[i]))
			}
			for b.Loop() {
				k, _ := fold.Resolve[float32](op)
				k.Fold(fold.Pass{}, operands[:1], operands[1:], 2)
			}
		})
	}
}

// benchmark reports the bytes that are read and written, together.
func benchmark(b *testing.B, k *fold.Kernel, p fold.Pass, nSrcs, nDsts, bytes int) {
	operands := make([][]byte, nSrcs+nDsts)
	for i := range operands {
		operands[i] = aligned(bytes, 0)
		for at := range operands[i] {
			operands[i][at] = byte(0x38 + (at+i)%7) // ordinary numbers in every format
		}
	}
	all := pointers(operands...)
	b.SetBytes(int64(bytes * len(all)))
	for b.Loop() {
		k.Fold(p, all[nSrcs:], all[:nSrcs], bytes/k.Type.Size)
	}
}

func BenchmarkKernels(b *testing.B) {
	for _, level := range fold.Levels() {
		useLevel(b, level)
		for _, k := range fold.Builtins() {
			b.Run(fmt.Sprintf("%v/%s/%s", level, k.Type.Name, k.Name), func(b *testing.B) {
				benchmark(b, k, fold.Pass{Ranks: 2}, 2, 1, 8<<10)
			})
		}
	}
}

func BenchmarkShapes(b *testing.B) {
	k := lookup(b, fold.Float32, fold.Sum)
	for _, shape := range [][2]int{{2, 1}, {2, 2}, {3, 3}, {4, 1}, {8, 1}, {8, 8}, {16, 1}} {
		for _, bytes := range []int{64, 1 << 10, 16 << 10, 256 << 10, 16 << 20} {
			b.Run(fmt.Sprintf("%dto%d/%d", shape[0], shape[1], bytes), func(b *testing.B) {
				benchmark(b, k, fold.Pass{Bypass: bytes >= 16<<20}, shape[0], shape[1], bytes)
			})
		}
	}
}
