package offload

import (
	"cmp"
	"fmt"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// ordinaryByte is what the operands are filled with. Repeated, it is a normal number in every
// element type, so no slow case of arithmetic, such as subnormals, is timed.
const ordinaryByte = 0x3c

// rates returns how fast the host and d run a defined operator, measuring each definition once. t
// is d's table. The rates are zero for as long as d cannot load the operator.
func (d *Device) rates(t *costmodel.Table, k *fold.Kernel) (costmodel.Rates, error) {
	state := &d.model
	if r, ok := state.rates.Load(k.Program.Key); ok {
		return r.(costmodel.Rates), nil
	}
	if !d.guard.Acquire() {
		return costmodel.Rates{}, ErrClosed
	}
	defer d.guard.Release()
	state.mu.Lock()
	defer state.mu.Unlock()
	if r, ok := state.rates.Load(k.Program.Key); ok {
		return r.(costmodel.Rates), nil
	}
	var r costmodel.Rates
	if ready, err := d.loadDefined(k); !ready {
		return r, err
	}
	c, err := d.withOperands(func(c *calibration) {
		c.Launch = t.Launch
		r.Device = c.deviceRate(k)
		// The operator itself may be slow, so a sum has to show whether the device is busy.
		peak := d.info.PeakBandwidth
		if costmodel.RateIsDisturbed(r.Device, peak) && costmodel.RateIsDisturbed(c.deviceRate(c.deviceSum(fold.Float32)), peak) {
			r.Device = t.DeviceRate[costmodel.WidthIndex(k.Type.Size)]
			state.markProvisional()
		}
	})
	if err != nil {
		return r, fmt.Errorf("measuring operator %q on %v: %w", k.Name, d, err)
	}
	r.Host = c.hostRate(k)
	state.rates.Store(k.Program.Key, r)
	return r, nil
}

// rateSteps is the factor between the sizes at which a device's rate is tried.
const rateSteps = 8

// deviceRate returns the bytes per second, read plus written, that k reaches on the device. It
// tries larger and larger operands until a run takes long enough.
func (c *calibration) deviceRate(k *fold.Kernel) (rate float64) {
	x, y, z := c.deviceOperands()
	for size := c.operandSize / rateSteps / rateSteps; size <= c.operandSize; size *= rateSteps {
		c.failure = cmp.Or(c.failure, c.stream.Fill(x, ordinaryByte, 1, size), c.stream.Fill(y, ordinaryByte, 1, size))
		t := c.onDevice(func() error {
			return c.stream.Fold(k, fold.Pass{}, []driver.Addr{z}, []driver.Addr{x, y}, size/k.Type.Size)
		})
		rate = 3 * float64(size) / max(t-c.Launch, t/4)
		if t > slowEnough/2 {
			break
		}
	}
	return rate
}

// hostRate returns the bytes of one operand per second that a core folds in its cache.
func (c *calibration) hostRate(k *fold.Kernel) float64 {
	const inCache = 8 << 10
	return inCache / c.onHost(k, inCache)
}

// onHost times the host folding two sources of size bytes.
func (c *calibration) onHost(k *fold.Kernel, size int) float64 {
	dst, x, y := c.operands(size)
	return minTime(func() {
		hostFold(k, fold.Pass{Ranks: 2}, []unsafe.Pointer{dst}, []unsafe.Pointer{x, y}, size/k.Type.Size)
	})
}
