package shmem

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCopiesOfAnyLengthAndAlignment(t *testing.T) {
	const room = 10_000
	content := make([]byte, 3*room)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for name, f := range map[string]struct {
		copy      func(dst, block, src []byte)
		writesDst bool
	}{
		"Copy":               {func(_, block, src []byte) { Copy(block, src) }, false},
		"Refill":             {func(_, block, src []byte) { Refill(block, src) }, false},
		"CopyOut":            {func(_, block, src []byte) { CopyOut(block, src, false) }, false},
		"CopyOut bypassing":  {func(_, block, src []byte) { CopyOut(block, src, true) }, false},
		"Exchange":           {func(dst, block, src []byte) { Exchange(dst, block, src, false) }, true},
		"Exchange bypassing": {func(dst, block, src []byte) { Exchange(dst, block, src, true) }, true},
		"exchangeInSteps":    {exchangeInSteps, true},
	} {
		for _, n := range []int{0, 1, 127, 2047, 2048, 2049, 2175, 2176, 4096, 4097, 9000} {
			for offset := range 70 {
				got, want := slices.Clone(content), slices.Clone(content)
				dst, block, src := offset, room+offset/2, 2*room+offset/3
				f.copy(got[dst:][:n], got[block:][:n], got[src:][:n])
				if f.writesDst {
					copy(want[dst:][:n], content[block:])
				}
				copy(want[block:][:n], content[src:])
				if !bytes.Equal(got, want) {
					t.Fatalf("%s of %d bytes at offset %d is wrong", name, n, offset)
				}
			}
		}
	}
}
