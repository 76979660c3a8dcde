//go:build !linux

package numa

import "errors"

// Place always fails on this system.
func Place([]byte, Mode, ...int) error { return errors.ErrUnsupported }

func setThreadPolicy(Mode, ...int) error { return errors.ErrUnsupported }

func threadHasDefaultPolicy() bool { return false }

// Here returns -1, since the node is not known on this system.
func Here() int { return -1 }

// Locate always fails on this system.
func Locate([]byte) ([]int32, error) { return nil, errors.ErrUnsupported }

// AdviseHuge always fails on this system.
func AdviseHuge([]byte) error { return errors.ErrUnsupported }
