package opencl

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// A device implements driver.Device. All who open it share it.
type device struct {
	*hardware
	info      driver.Info
	generator clc.Generator

	mu    sync.Mutex // guards opens, and the making and releasing of the context
	opens int

	context uintptr
	service uintptr // a queue that is never held, for the device's own blocking calls
	model   memoryModel
	blocks  blocks
	kernels kernels
	words   words
	spare   spareScratch
	exposed exposedStreams
}

func newDevice(h *hardware, index int) *device {
	tuning := h.tuning()
	return &device{hardware: h, generator: h.generator(), info: driver.Info{
		Backend: backend, Index: index, Context: index, Name: h.name, UUID: h.uuid, Driver: h.driver, Memory: h.memory,
		TimeSliced: tuning.Switch > 0, Lacks: h.lacks(), Tuning: tuning,
	}}
}

func (d *device) open() (driver.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.opens == 0 {
		if err := d.createContext(); err != nil {
			return nil, fmt.Errorf("opencl: opening device %d, %s: %w: %w", d.info.Index, d.name, err, driver.ErrNoDevice)
		}
	}
	d.opens++
	return d, nil
}

func (d *device) createContext() error {
	const contextPlatform = 0x1084
	c := begin()
	c.in = [...]uintptr{contextPlatform, d.platform, 0, d.handle}
	keepingSignalHandlers(func() {
		d.context = c.create(clCreateContext, ref(&c.in), 1, ref(&c.in[3]), 0, 0)
		d.service = d.newQueue(c, 0)
	})
	if d.hasUSM {
		d.model = newUSM(c, d)
	} else {
		d.model = svm{d}
	}
	if c.err != nil {
		d.releaseContext(c)
	}
	return c.end()
}

func (d *device) releaseContext(c *call) {
	c.release(clReleaseQueue, d.service)
	c.release(clReleaseContext, d.context)
	d.service, d.context = 0, 0
}

func (d *device) Info() driver.Info { return d.info }

// Reach is true of no other device, since each has its own context.
func (d *device) Reach(peer driver.Device) bool { return peer == driver.Device(d) }

func (d *device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opens--
	if d.opens > 0 {
		return nil
	}
	c := begin()
	d.spare.free(c, d)
	d.kernels.release(c)
	d.releaseContext(c)
	return c.end()
}
