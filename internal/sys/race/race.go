//go:build race

package race

import (
	"runtime"
	"unsafe"
)

// Enabled says whether the program has been built with the race detector.
const Enabled = true

// Release makes what the caller has done so far happen before every later Acquire. c may be nil.
func (c *Clock) Release() {
	if c != nil {
		runtime.RaceReleaseMerge(unsafe.Pointer(c))
	}
}

// Acquire is the other half of Release. c may be nil.
func (c *Clock) Acquire() {
	if c != nil {
		runtime.RaceAcquire(unsafe.Pointer(c))
	}
}
