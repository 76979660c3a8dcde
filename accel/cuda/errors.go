package cuda

import (
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

// A result is a CUresult.
type result uint32

const (
	success                     result = 0
	invalidValue                result = 1
	outOfMemory                 result = 2
	noDevice                    result = 100
	invalidDevice               result = 101
	invalidContext              result = 201
	peerAccessUnsupported       result = 217
	notFound                    result = 500
	notReady                    result = 600
	peerAccessAlreadyEnabled    result = 704
	tooManyPeers                result = 711
	hostMemoryAlreadyRegistered result = 712
	notSupported                result = 801
)

// A callError is the failure of a driver function, or of queued work that it reports.
type callError struct {
	function string
	result   result
	name     string
}

func (e *callError) Error() string { return e.function + ": " + e.name }

// Unwrap returns the error of package driver that the result stands for, if there is one.
func (e *callError) Unwrap() error {
	switch e.result {
	case outOfMemory:
		return driver.ErrOutOfMemory
	case noDevice, invalidDevice:
		return driver.ErrNoDevice
	case notSupported, peerAccessUnsupported, hostMemoryAlreadyRegistered:
		return driver.ErrUnsupported
	}
	return nil
}

// nameOf asks the driver what it calls a result.
func (c *call) nameOf(r result) string {
	if c.try(cuGetErrorName, uintptr(r), ref(&c.out[0])) != success {
		return fmt.Sprintf("CUDA error %d", r)
	}
	name, n := dl.Pointer(c.out[0]), 0
	for *(*byte)(unsafe.Add(name, n)) != 0 {
		n++
	}
	return string(unsafe.Slice((*byte)(name), n))
}
