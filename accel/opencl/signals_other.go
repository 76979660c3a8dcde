//go:build !linux || !(amd64 || arm64)

package opencl

// No runtime can be loaded on this system, so none changes a signal handler.

func keepingSignalHandlers(f func()) { f() }

func migratesOnFaults() bool { return false }
