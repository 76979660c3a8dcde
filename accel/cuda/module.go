package cuda

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/guard"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Module is a program's own device code, loaded on one GPU. It is safe for concurrent use.
type Module struct {
	engine *offload.Device
	device *device
	handle uintptr
	guard  guard.Guard
}

// Values of CUjit_option.
const (
	jitErrorLog     = 5
	jitErrorLogSize = 6
)

// withDevice calls f with the driver of a GPU, which stays open meanwhile.
func withDevice(d *accel.Device, f func(*device) error) error {
	if d == nil {
		return errors.New("the device is nil")
	}
	return opaque.Unwrap(d).Driver(func(drv driver.Device) error {
		ours, ok := drv.(*device)
		if !ok {
			return fmt.Errorf("%v is not a CUDA device", d)
		}
		return f(ours)
	})
}

// Load loads PTX, a cubin or a fat binary, as nvcc or NVRTC makes them. The module lasts until it or
// the device is closed. The driver first waits for the work on all the device's streams.
func Load(d *accel.Device, image []byte) (m *Module, err error) {
	err = withDevice(d, func(gpu *device) error {
		if err := checkImage(image); err != nil {
			return err
		}
		// PTX is a C string, which must not start with the byte order mark that some editors write.
		text := append([]byte(strings.TrimPrefix(string(image), "\ufeff")), 0)
		var log [4096]byte
		c := begin(gpu.context)
		c.in[0], c.in[1], c.refs[0], c.refs[1] = jitErrorLog, jitErrorLogSize, pin(c, &log), uintptr(len(log))
		handle := c.create(cuModuleLoadDataEx, pin(c, &text[0]), 2, ref(&c.in), ref(&c.refs))
		if err := c.end(); err != nil {
			if reason, _, _ := strings.Cut(string(log[:]), "\x00"); reason != "" {
				return fmt.Errorf("%w: %s", err, reason)
			}
			return err
		}
		m = &Module{engine: opaque.Unwrap(d), device: gpu, handle: handle}
		gpu.modules.Store(m, true)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cuda: loading a module: %w", err)
	}
	return m, nil
}

// checkImage refuses a binary that has been cut short. The driver is told no length, and would read past its end.
func checkImage(image []byte) error {
	order, size := binary.LittleEndian, uint64(1)
	header := make([]byte, 64)
	copy(header, image)
	switch string(header[:4]) {
	case "\x7fELF": // the tables of segments and of sections come last
		table := func(offset, entry int) uint64 {
			return order.Uint64(header[offset:]) + uint64(order.Uint16(header[entry:]))*uint64(order.Uint16(header[entry+2:]))
		}
		size = max(64, table(32, 54), table(40, 58))
	case "\x50\xed\x55\xba":
		size = 16 + order.Uint64(header[8:])
	}
	if uint64(len(image)) < size {
		return fmt.Errorf("the image has %d bytes, and needs at least %d", len(image), size)
	}
	return nil
}

// use calls f unless the module or its device is closed.
func (m *Module) use(f func() error) error {
	if m == nil || m.engine == nil {
		return errors.New("the module is not one from Load")
	}
	return m.engine.Driver(func(driver.Device) error {
		if !m.guard.Acquire() {
			return fmt.Errorf("its module is closed: %w", accel.ErrClosed)
		}
		defer m.guard.Release()
		return f()
	})
}

// Kernel returns the kernel of a name, which in CUDA C++ is declared extern "C". It is loaded at once,
// so its first launch does not wait.
func (m *Module) Kernel(name string) (k *Kernel, err error) {
	err = m.use(func() error {
		if strings.Contains(name, "\x00") {
			return errors.New("the name has a zero byte")
		}
		c := begin(m.device.context)
		k = &Kernel{module: m, name: name, function: c.create(cuModuleGetFunction, m.handle, pin(c, unsafe.StringData(name+"\x00")))}
		if isResult(c.err, notFound) {
			c.err = errors.New(`the module has none of that name; one that is not declared extern "C" has a mangled name`)
		}
		k.readParameters(c)
		return c.end()
	})
	if err != nil {
		return nil, fmt.Errorf("cuda: kernel %q: %w", name, err)
	}
	return k, nil
}

// Close waits for the work on all the device's streams, and unloads the module. A graph that has one of
// its kernels must not be launched again.
func (m *Module) Close() error {
	if err := m.use(func() error { return nil }); err != nil {
		return fmt.Errorf("cuda: closing a module: %w", err)
	}
	return m.engine.Driver(func(driver.Device) error {
		return m.engine.WhenNoneHeld(func() error {
			c := begin(m.device.context)
			m.unload(c)
			return c.end()
		})
	})
}

func (m *Module) unload(c *call) {
	if m.guard.Close() {
		m.guard.Wait()
		c.cleanup(cuModuleUnload, m.handle)
		m.device.modules.Delete(m)
	}
}

// Do calls f on one thread, with the device's context current, as cuBLAS and other CUDA libraries need it.
// Pass them [accel.Buffer.Addr] and [accel.Stream.Handle]. Free does not wait for work that is queued so.
func Do(d *accel.Device, f func() error) error {
	if f == nil {
		return errors.New("cuda: the function is nil")
	}
	return withDevice(d, func(gpu *device) (err error) {
		c := begin(gpu.context)
		defer func() { err = cmp.Or(err, c.end()) }()
		if c.err != nil {
			return nil
		}
		return f()
	})
}
