package memspace

import (
	"fmt"
	"testing"
)

// BenchmarkAlloc allocates and frees, with the pool keeping the memory and with it trimmed.
func BenchmarkAlloc(b *testing.B) {
	const size = 16 << 20
	for _, c := range []struct{ trim, huge bool }{{false, false}, {true, false}, {true, true}} {
		b.Run(fmt.Sprintf("fresh=%v/huge=%v", c.trim, c.huge), func(b *testing.B) {
			p, err := NewPool(must(Host()), Options{HugePages: c.huge})
			if err != nil {
				b.Skip(err)
			}
			defer p.Close()
			for b.Loop() {
				if err = must(Alloc[byte](p, size)).Free(); err == nil && c.trim {
					err = p.Trim()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
