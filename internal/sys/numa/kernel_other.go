//go:build !linux

package numa

import "errors"

// Place is refused.
func Place([]byte, Mode, ...int) error { return errors.ErrUnsupported }

func setThreadPolicy(Mode, ...int) error { return errors.ErrUnsupported }

func threadHasDefaultPolicy() bool { return false }

// Here is not known.
func Here() int { return -1 }

// Locate is refused.
func Locate([]byte) ([]int32, error) { return nil, errors.ErrUnsupported }

// AdviseHuge is refused.
func AdviseHuge([]byte) error { return errors.ErrUnsupported }
