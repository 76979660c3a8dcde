package shmem

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/sys/cpu"
)

// The loops in assembly go forwards, so a destination that overlaps the end of the source gets its first bytes
// again. Go's copy gives the source as it was, which tells the two apart.
func TestLongCopiesTakeTheirLoops(t *testing.T) {
	const shift = 2 * vectorStep
	content := make([]byte, shift+vectorFrom)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for name, f := range map[string]struct {
		copy      func(dst, src []byte)
		from      int
		supported bool
	}{
		"Copy":              {func(dst, src []byte) { Copy(dst, src) }, stringFrom, cpu.X86.HasERMS},
		"Refill":            {func(dst, src []byte) { Refill(dst, src) }, vectorFrom, cpu.X86.HasAVX},
		"CopyOut bypassing": {func(dst, src []byte) { CopyOut(dst, src, true) }, vectorFrom, cpu.X86.HasAVX},
		"Exchange":          {func(dst, src []byte) { Exchange(make([]byte, len(dst)), dst, src, false) }, vectorFrom, cpu.X86.HasAVX},
	} {
		for n, want := range map[int]bool{f.from - 1: false, f.from: f.supported} {
			memory := slices.Clone(content)
			f.copy(memory[shift:][:n], memory[:n])
			if taken := !bytes.Equal(memory[shift:][:n], content[:n]); taken != want {
				t.Errorf("%s of %d bytes has taken its loop: %t", name, n, taken)
			}
		}
	}
}
