package accel

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Device is an open device. Opening the same device again returns the same Device.
type Device struct{ deviceBox }

type deviceBox = opaque.Box[offload.Device]

func (d *Device) engine() *offload.Device { return opaque.Unwrap(d) }

// Info describes a device.
type Info struct {
	Backend string // "cuda", "opencl" or "emu"
	Index   int    // as passed to Open; the same device may have another index in another process
	Name    string
	UUID    string // the same in every process
	Driver  string // its version
	Memory  int64  // bytes
	// PeakBandwidth is the bytes per second that the memory's clock and width allow,
	// or 0 if they are unknown.
	PeakBandwidth float64
}

// Info describes the device.
func (d *Device) Info() Info {
	i := d.engine().Info()
	u := i.UUID
	return Info{
		Backend: i.Backend, Index: i.Index, Name: i.Name, Driver: i.Driver, Memory: i.Memory, PeakBandwidth: i.PeakBandwidth,
		UUID: fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:]),
	}
}

// String returns the back end and the index, such as "cuda:0".
func (d *Device) String() string { return d.engine().String() }

// MeasuredBandwidth returns the bytes per second, read plus written, that folds reach in
// the device's memory. The figure is the bandwidth model's, so the first call on a
// machine measures the device.
func (d *Device) MeasuredBandwidth() (float64, error) {
	t, err := d.engine().Table()
	if err != nil {
		return 0, err
	}
	return slices.Max(t.DeviceRate[:]), nil
}

// FreeMemory returns how many bytes of the device's memory no process has allocated.
func (d *Device) FreeMemory() (int64, error) {
	free, err := d.engine().FreeMemory()
	return free, describe("free memory", err)
}

// CanAccess reports whether d's copies and kernels can use peer's memory in place.
// If not, as when GOMPI_PEER_ACCESS is off, the data goes through pinned host memory.
func (d *Device) CanAccess(peer *Device) bool { return d.engine().Reaches(peer.engine()) }

// PoolUsage describes the memory behind [AllocAsync], in bytes.
type PoolUsage struct {
	Used     int64 // handed out
	Reserved int64 // held from the device, Used included
	Limit    int64 // unused memory is released while Reserved exceeds it; initially 1/16 of the device's
}

// PoolUsage returns the state of the device's pool.
func (d *Device) PoolUsage() (PoolUsage, error) {
	used, reserved, limit, err := d.engine().Pool()
	return PoolUsage{Used: used, Reserved: reserved, Limit: limit}, describe("pool", err)
}

// SetPoolLimit sets how many bytes the pool may keep. Unused memory above the limit is released
// by the time the stream that freed it has been synchronised, or later if another stream is then
// waiting for a collective. The limit does not apply to memory in use. The pool takes memory from
// the device in chunks of 2 MiB or more, and releases a chunk only when all of it is unused.
func (d *Device) SetPoolLimit(bytes int64) error {
	if bytes < 0 {
		return fmt.Errorf("set pool limit: %d bytes is negative", bytes)
	}
	return describe("set pool limit", d.engine().SetPoolLimit(bytes))
}

// TrimPool gives unused memory back to the device until the pool holds at most keep
// bytes. Memory is unused once the stream that freed it has been synchronised.
func (d *Device) TrimPool(keep int64) error {
	if keep < 0 {
		return fmt.Errorf("trim pool: %d bytes is negative", keep)
	}
	return describe("trim pool", d.engine().TrimPool(keep))
}

// Stats counts what has been queued on a device since it was opened, by collectives too.
type Stats struct {
	ToDevice     int64 // bytes from host memory, copied or read by a kernel
	ToHost       int64 // bytes to host memory, copied or written by a kernel
	WithinDevice int64 // bytes copied from device memory to device memory
	Staged       int64 // bytes that the host copied between pageable memory and pinned slabs
	Kernels      int64 // folds on the device, and launches that move the blocks of a collective
	StagingHeld  int64 // bytes of slabs and scratch buffers that are allocated now
}

// Stats returns the device's counters.
func (d *Device) Stats() Stats {
	c := d.engine().Counters()
	return Stats{ToDevice: c.Up, ToHost: c.Down, WithinDevice: c.Within, Staged: c.Staged, Kernels: c.DeviceFolds, StagingHeld: c.Staging}
}

// Close undoes one Open. The last waits for the device's streams, closes them and its
// events, and frees its buffers. A program that is about to exit need not call it.
func (d *Device) Close() error { return describe("close device", d.engine().Close()) }
