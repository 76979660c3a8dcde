// Package memspace chooses which of the host's memory a buffer lives in.
//
// A [Target] is a NUMA node that has memory, and a [Space] is an ordered set of targets. A
// space and a [Policy] make a [Pool], whose buffers are ordinary host buffers of package
// accel. They belong to whoever allocated them, until their Free method returns them.
//
// Targets and spaces never change, and a pool is safe for concurrent use. Only Linux
// describes its memory: elsewhere every predefined space is [ErrUnknown].
package memspace

import "errors"

// Errors that callers can tell apart. Running out of memory is accel.ErrOutOfMemory.
var (
	// ErrUnknown means that the system or its firmware does not give the facts that are needed.
	ErrUnknown = errors.New("this machine cannot tell")
	// ErrEmpty means that a space has no target.
	ErrEmpty = errors.New("no such memory")
	// ErrRefused means that the kernel does not do what was asked, as in many containers.
	ErrRefused = errors.New("the kernel refuses")
)
