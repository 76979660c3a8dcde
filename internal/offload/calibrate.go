package offload

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// A measurement is the minimum over several runs, since other load only adds time.
	minRuns, maxRuns = 2, 7
	// measurementTime is how long one measurement may go on once it has had minRuns.
	measurementTime = 500 * time.Microsecond
	// slowEnough is the time, in seconds, above which larger sizes are extrapolated.
	slowEnough = 400e-6
	// operandSize is the size of each operand when a kernel's rate is measured. Together the
	// operands are larger than a GPU's cache.
	operandSize = 32 << 20
	// smallOperandSize replaces operandSize on a device that is nearly full.
	smallOperandSize = 1 << 20
)

// calibration measures one device through its driver, so that the counters do not see it.
type calibration struct {
	costmodel.Table
	info        *driver.Info
	stream      driver.Stream
	device      driver.Allocation // three operands of operandSize bytes
	operandSize int
	pinned      driver.Allocation
	host        []byte // as much as the largest size has needed so far
	failure     error
}

// calibrate measures the device and the host, and reports whether the device had room for full-sized operands.
func (d *Device) calibrate() (_ *costmodel.Table, fullSize bool, err error) {
	c, err := d.withOperands(func(c *calibration) {
		c.measureDevice()
		c.measureStaging()
	})
	if err != nil {
		return nil, false, err
	}
	c.measureHost()
	table := c.Table
	return &table, c.operandSize == operandSize, nil
}

// withOperands allocates a stream and operands, runs measure with them, and frees the device's
// part again. The calibration that it returns can still measure the host.
//
// It never waits long for the driver's Release, which may wait for all the device's streams, because one
// of them may be waiting for the caller. So device memory comes from the pool, and pinned memory
// is kept until the device closes.
func (d *Device) withOperands(measure func(*calibration)) (_ *calibration, err error) {
	state := &d.model
	if state.pinned.size == 0 {
		if state.pinned, err = d.alloc(driver.PinnedMemory, costmodel.Sizes[len(costmodel.Sizes)-1]); err != nil {
			return nil, err
		}
	}
	c := &calibration{info: &d.info, operandSize: operandSize, pinned: state.pinned.owner.mem}
	if c.stream, err = d.drv.NewStream(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, c.stream.Close()) }()
	release, err := c.reserve(d)
	if errors.Is(err, driver.ErrOutOfMemory) {
		c.operandSize = smallOperandSize
		release, err = c.reserve(d)
	}
	if err != nil {
		return nil, err
	}
	measure(c)
	return c, cmp.Or(c.failure, release())
}

// reserve allocates the device's operands. release frees them, and trims the pool to its earlier
// size.
func (c *calibration) reserve(d *Device) (release func() error, err error) {
	_, reserved, _, _ := d.Pool() // if the device is closing, so much the less is kept
	v, err := d.allocPooled(nil, 3*c.operandSize)
	if err != nil {
		return nil, err
	}
	c.device = v.owner.mem
	return func() error {
		defer d.trimInPassing(reserved)
		return errors.Join(poll(context.Background(), c.stream), Free(v))
	}, nil
}

// minTime returns the shortest time of run, in seconds.
func minTime(run func()) float64 { return minTimeAfter(func() {}, run) }

// minTimeAfter returns the shortest time of run. It calls prepare before each run, untimed.
func minTimeAfter(prepare, run func()) float64 {
	best, begin := time.Duration(math.MaxInt64), backoff.Now()
	for i := 0; i < maxRuns && (i < minRuns || backoff.Now()-begin < measurementTime); i++ {
		prepare()
		start := backoff.Now()
		run()
		now := backoff.Now()
		best = min(best, now-start)
		if i == 0 {
			begin = now // the first run pays for loading code and touching pages
		}
	}
	return max(best, time.Nanosecond).Seconds()
}

// curve measures each of costmodel.Sizes. It extrapolates in proportion to the size above limit,
// and after a size that took longer than slowEnough.
func curve(limit int, measure func(size int) float64) (c costmodel.Curve) {
	for i, size := range costmodel.Sizes {
		if i > 0 && (size > limit || c[i-1] > slowEnough && costmodel.Sizes[i-1] > costmodel.ParallelFrom) {
			c[i] = c[i-1] * float64(size) / float64(costmodel.Sizes[i-1])
			continue
		}
		c[i] = measure(size)
	}
	// A size that ran slower than a larger one was disturbed.
	for i := len(c) - 2; i >= 0; i-- {
		c[i] = min(c[i], c[i+1])
	}
	return c
}

// onDevice times queuing some work and seeing it done.
func (c *calibration) onDevice(queue func() error) float64 {
	return minTime(func() {
		if c.failure == nil {
			c.failure = errors.Join(queue(), poll(context.Background(), c.stream))
		}
	})
}

func sumKernel(kind fold.Kind) *fold.Kernel {
	k, err := fold.Lookup(kind, fold.Sum)
	if err != nil {
		panic(err)
	}
	return k
}

// deviceSum returns the sum of a kind, or that of integers of its size if the device cannot compute it.
func (c *calibration) deviceSum(kind fold.Kind) *fold.Kernel {
	k := sumKernel(kind)
	if c.info.Computes(k) == nil {
		return k
	}
	return sumKernel([costmodel.Widths]fold.Kind{fold.Uint8, fold.Uint16, fold.Uint32, fold.Uint64, fold.Limb}[costmodel.WidthIndex(k.Type.Size)])
}

func (c *calibration) deviceOperands() (x, y, z driver.Addr) {
	return c.device.Addr, c.device.Addr + driver.Addr(c.operandSize), c.device.Addr + 2*driver.Addr(c.operandSize)
}

func (c *calibration) measureDevice() {
	x, y, z := c.deviceOperands()
	k := c.deviceSum(fold.Float32)
	add := func(dst, src driver.Addr, size int) error {
		return c.stream.Fold(k, fold.Pass{}, []driver.Addr{dst}, []driver.Addr{src, y}, size/k.Type.Size)
	}
	deviceCurve := func(queue func(size int) error) costmodel.Curve {
		return curve(c.operandSize, func(size int) float64 { return c.onDevice(func() error { return queue(size) }) })
	}
	// Rates come first: they also bring an idle GPU's clocks up.
	small := costmodel.Sizes[0]
	c.Launch = c.onDevice(func() error { return add(z, x, small) })
	for width, kind := range [costmodel.Widths]fold.Kind{fold.Int8, fold.BFloat16, fold.Float32, fold.Float64, fold.Complex128} {
		c.DeviceRate[width] = c.deviceRate(c.deviceSum(kind))
	}
	c.Launch = min(c.Launch, c.onDevice(func() error { return add(z, x, small) }))
	c.Down = deviceCurve(func(size int) error { return c.stream.Copy(c.pinned.Addr, x, size) })
	c.Up = deviceCurve(func(size int) error { return c.stream.Copy(x, c.pinned.Addr, size) })
	c.Read = deviceCurve(func(size int) error { return add(z, c.pinned.Addr, size) })
	c.Write = deviceCurve(func(size int) error { return add(c.pinned.Addr, x, size) })
	two := c.onDevice(func() error {
		return errors.Join(c.stream.Copy(c.pinned.Addr, x, small), c.stream.Copy(c.pinned.Addr+driver.Addr(small), y, small))
	})
	c.Queue = max(two-c.Down[0], c.Down[0]/10)
}

// operands returns three host vectors of size bytes, one of them pinned.
func (c *calibration) operands(size int) (pinned, x, y unsafe.Pointer) {
	if c.host == nil {
		c.host = make([]byte, 0, 2*c.pinned.Size)
	}
	if old := len(c.host); old < 2*size {
		c.host = c.host[:2*size]
		c.host[old] = ordinaryByte
		for rest, n := c.host[old:], 1; n < len(rest); n *= 2 {
			copy(rest[n:], rest[:n])
		}
	}
	return c.pinned.Host, unsafe.Pointer(&c.host[0]), unsafe.Pointer(&c.host[size])
}

// measureStaging times the host emptying a slab that the device has just filled. Copying
// the same bytes again and again would only show the speed of the core's own cache.
func (c *calibration) measureStaging() {
	c.Copy = curve(c.operandSize, func(size int) float64 {
		slab, dst, _ := c.operands(size)
		fill := func() {
			if c.failure == nil {
				c.failure = errors.Join(c.stream.Copy(c.pinned.Addr, c.device.Addr, size), poll(context.Background(), c.stream))
			}
		}
		return minTimeAfter(fill, func() { hostCopy(dst, slab, size) })
	})
}

func (c *calibration) measureHost() {
	c.host = c.host[:0] // it holds whatever the device had
	sum := sumKernel(fold.Float32)
	c.Sum = curve(c.pinned.Size, func(size int) float64 { return c.onHost(sum, size) })
	for _, k := range fold.Builtins() {
		c.HostRate[k.Type.Kind][k.Code] = c.hostRate(k)
	}
	if c.measureWire() != nil {
		c.Wire = c.Copy // there is no loopback interface, so assume that a link costs a copy
	}
}

// measureWire times sending and receiving a message, over a loopback socket.
func (c *calibration) measureWire() error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer l.Close()
	out, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		return err
	}
	defer out.Close()
	in, err := l.Accept()
	if err != nil {
		return err
	}
	defer in.Close()
	deadline := time.Now().Add(time.Second)
	err = errors.Join(in.SetDeadline(deadline), out.SetDeadline(deadline))
	const fitsSocket = 32 << 10
	c.Wire = curve(fitsSocket, func(size int) float64 {
		return minTime(func() {
			if err == nil {
				_, err = out.Write(c.host[:size])
			}
			if err == nil {
				_, err = io.ReadFull(in, c.host[:size])
			}
		})
	})
	return err
}
