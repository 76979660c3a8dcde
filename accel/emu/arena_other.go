//go:build !linux

package emu

import "github.com/gompirun/gompi/internal/offload/driver"

// mapShareable gives a mapping without a header, which Export refuses.
func mapShareable(size int) (*mapping, error) { return mapPrivate(size) }

func mapExported(ipcHandle, driver.Handle) (*mapping, error) { return nil, driver.ErrUnsupported }
