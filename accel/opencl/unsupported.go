package opencl

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// These methods need capabilities that no OpenCL device has. hardware.lacks gives the reasons.

func (d *device) FreeMemory() (int64, error) { return 0, d.info.Require(driver.MemoryQuery) }

func (d *device) Pin(unsafe.Pointer, int, bool) (driver.Allocation, error) {
	return driver.Allocation{}, d.info.Require(driver.Pinning)
}

func (d *device) Export(driver.Allocation) (driver.Handle, error) {
	return driver.Handle{}, d.info.Require(driver.Sharing)
}

func (d *device) Import(driver.Handle, int) (driver.Allocation, error) {
	return driver.Allocation{}, d.info.Require(driver.Sharing)
}

func (d *device) LoadBuiltIn() error { return d.info.Require(driver.Precompiled) }

func (s *stream) Flags([]driver.FlagOp) error { return s.device.info.Require(driver.Flags) }

func (s *stream) BeginCapture() error { return s.device.info.Require(driver.Capture) }

func (s *stream) EndCapture() (driver.Graph, error) { return nil, s.BeginCapture() }

func (s *stream) Launch(driver.Graph) error { return s.BeginCapture() }

func (s *stream) Capture() (id uint64, err error) { return 0, nil }

func (s *stream) Notice() (expected, arrived bool) { return false, false }

func (s *stream) Guarded(driver.Guard, int) driver.Kernels {
	return refusal{s.device.info.Require(driver.Guards)}
}

// A refusal is a queue of kernels that takes none.
type refusal struct{ err error }

func (r refusal) Move([]driver.Move, []driver.Addr) error { return r.err }

func (r refusal) Fold(*fold.Kernel, fold.Pass, []driver.Addr, []driver.Addr, int) error { return r.err }

func (r refusal) FoldParts(*fold.Kernel, []driver.Addr, []driver.Addr, []driver.Part) error {
	return r.err
}

func (r refusal) FoldList(*fold.Kernel, fold.Pass, *driver.List) error { return r.err }

func (r refusal) Scan(*fold.Kernel, []driver.Addr, []driver.Addr, int) error { return r.err }
