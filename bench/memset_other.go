//go:build !amd64

package bench

func memset(s []byte, b byte) { memsetByBlocks(s, b) }
