//go:build !race

package race

// Release does nothing without the race detector.
func (*Clock) Release() {}

// Acquire does nothing without the race detector.
func (*Clock) Acquire() {}
