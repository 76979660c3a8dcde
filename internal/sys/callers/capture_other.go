//go:build !amd64 && !arm64

package callers

// capture stores nothing where Go keeps no frame pointers.
func capture(*Stack, int) {}
