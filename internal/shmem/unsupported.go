//go:build !linux

package shmem

import (
	"errors"
	"os"
	"sync/atomic"
)

// Locality is empty: this system has no shared memory transport.
func Locality() string { return "" }

// Create fails: this system has no shared memory transport.
func Create(int) (*os.File, error) { return nil, errors.ErrUnsupported }

func allocate(*os.File, Extent) error                  { return errors.ErrUnsupported }
func punchHole(*os.File, Extent) error                 { return errors.ErrUnsupported }
func checkHostMemory(int64) error                      { return errors.ErrUnsupported }
func holdLivenessLock(*os.File, int) (*os.File, error) { return nil, errors.ErrUnsupported }
func livenessLockHeld(*os.File, int) bool              { return false }
func wakeAll(*atomic.Uint32)                           {}
