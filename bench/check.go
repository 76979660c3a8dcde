package bench

import (
	"bytes"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload"
)

const (
	// period is the number of elements after which the inputs, and therefore the results,
	// repeat. It is prime, so that a slab or a block at the wrong offset gives a wrong result.
	period = 4093
	// checkPiece is about how many bytes move to or from an operand at a time.
	checkPiece = 4 << 20
	// poison is what a destination holds before a checked call.
	poison = 0xa5
)

// input returns one period of the given source, or of the given rank's operand.
func input(k *fold.Kernel, source int) []byte {
	b := make([]byte, period*k.Type.Size)
	foldtest.Fill(b, k, false, uint64(source))
	normaliseFloats(b, k.Type)
	return b
}

// normaliseFloats gives floats magnitudes near 1, since some processors slow down on
// subnormals. It sets the byte that holds the sign and the top of the exponent.
func normaliseFloats(b []byte, t *fold.Type) {
	width, keep, set := t.Size, byte(0x80), byte(0x3f)
	switch t.Kind {
	case fold.Float32, fold.Float64, fold.BFloat16:
	case fold.Complex64, fold.Complex128:
		width /= 2
	case fold.Float16, fold.Float8E4M3, fold.Float8E5M2:
		keep, set = 0x87, 0x38
	default:
		return
	}
	for i := width - 1; i < len(b); i += width {
		b[i] = b[i]&keep | set
	}
}

// expected returns one period of the reduction of the given number of inputs, computed in
// portable Go.
func expected(k *fold.Kernel, sources int) []byte {
	srcs := make([][]byte, sources)
	for i := range srcs {
		srcs[i] = input(k, i)
	}
	return foldtest.Reference(k, fold.Pass{Ranks: sources}, srcs)
}

// repeated returns enough whole periods for one piece of an operand of this size.
func repeated(one []byte, size int) []byte {
	return bytes.Repeat(one, min(size, checkPiece)/len(one)+1)
}

// load fills v with copies of one period.
func load(v offload.View, one []byte) error {
	piece := repeated(one, v.Size())
	for at := 0; at < v.Size(); at += len(piece) {
		n := min(len(piece), v.Size()-at)
		if err := offload.Copy(v.Range(at, n), offload.BytesView(piece[:n])); err != nil {
			return err
		}
	}
	return nil
}

// verify returns an error unless v holds copies of one period, bit for bit.
func verify(v offload.View, one []byte, k *fold.Kernel) error {
	want := repeated(one, v.Size())
	got := make([]byte, len(want))
	for at := 0; at < v.Size(); at += len(want) {
		n := min(len(want), v.Size()-at)
		if err := offload.Copy(offload.BytesView(got[:n]), v.Range(at, n)); err != nil {
			return err
		}
		if err := foldtest.Diff(got[:n], want[:n], k, false); err != nil {
			return fmt.Errorf("wrong result, counting from element %d: %w", at/k.ResultSize, err)
		}
	}
	return nil
}
