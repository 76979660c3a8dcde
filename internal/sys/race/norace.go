//go:build !race

package race

// Enabled says whether the program has been built with the race detector.
const Enabled = false

// Release does nothing without the race detector.
func (*Clock) Release() {}

// Acquire does nothing without the race detector.
func (*Clock) Acquire() {}
