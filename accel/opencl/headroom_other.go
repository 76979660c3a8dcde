//go:build !linux || !(amd64 || arm64)

package opencl

// No runtime is loaded here, so none needs headroom.
type headroom struct{}

func reserveHeadroom() headroom { return headroom{} }

func (*headroom) vacate(_ int, f func()) { f() }

func (*headroom) release() {}
