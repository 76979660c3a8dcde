//go:build amd64 || arm64

package callers

// capture relies on Go's frames on these processors: a frame pointer leads to the caller's frame pointer and to the return
// address beside it. It stops at one that is outside the goroutine's stack, since C code that has called Go may have anything
// there. The bounds of that stack are the first two words of the runtime's g, on which cgo relies too.
//
//go:noescape
func capture(s *Stack, frames int)
