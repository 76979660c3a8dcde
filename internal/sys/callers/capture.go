//go:build amd64 || arm64

package callers

// capture relies on Go's frames on these processors: a frame pointer leads to the caller's frame pointer and to the return
// address beside it, and that of a goroutine's outermost frame is zero. The runtime's own tracer does the same.
//
//go:noescape
func capture(s *Stack, frames int)
