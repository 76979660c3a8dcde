package offload

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/cpuinfo"
)

const (
	// calibrationWait bounds the wait for another process that is measuring the same GPU.
	calibrationWait = 2 * time.Second
	// sharedTTL is how long the result of hasOtherUsers is cached.
	sharedTTL = 10 * time.Millisecond
)

// modelState holds what the model needs to know about one device.
type modelState struct {
	lock   gpuLock
	table  atomic.Pointer[costmodel.Table]
	mu     sync.Mutex // held while the table is loaded or measured; guards pinned
	pinned View       // calibration's host operand
	rates  sync.Map   // ir.Program.Key to costmodel.Rates; added to under mu

	sharedExpires atomic.Int64 // the backoff.Now at which shared must be refreshed
	shared        atomic.Bool
}

func (m *modelState) start(id driver.UUID) { m.lock = openGPULock(id) }
func (m *modelState) stop()                { m.lock.close() }

// hasOtherUsers reports whether another process has the GPU open.
func (m *modelState) hasOtherUsers() bool {
	if now := backoff.Now(); int64(now) >= m.sharedExpires.Load() {
		m.shared.Store(m.lock.hasOtherUsers())
		m.sharedExpires.Store(int64(now + sharedTTL))
	}
	return m.shared.Load()
}

// Estimate returns the model's costs for m on d.
func (d *Device) Estimate(m costmodel.Reduction) (costmodel.Costs, error) {
	t, err := d.Table()
	if err == nil && m.Kernel.Program != nil {
		m.Rates, err = d.rates(t, m.Kernel)
	}
	if err != nil {
		return costmodel.Costs{}, err
	}
	m.SharedGPU = m.Medium != costmodel.Local && d.model.hasOtherUsers()
	return t.Estimate(m), nil
}

// Table returns the device's measurements: from the cache, or else by making them. Of
// the processes that share a GPU, one measures while the others wait for its result.
func (d *Device) Table() (*costmodel.Table, error) {
	state := &d.model
	if t := state.table.Load(); t != nil {
		return t, nil
	}
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	defer d.guard.Release()
	state.mu.Lock()
	defer state.mu.Unlock()
	if t := state.table.Load(); t != nil {
		return t, nil
	}
	cache := costmodel.UserCache()
	key := costmodel.Key{
		GPU: d.info.Name, UUID: fmt.Sprintf("%x", d.info.UUID), Driver: d.info.Driver,
		CPU: cpuinfo.CPU(), SIMD: fold.Active().String(), Threads: threads(),
	}
	t := cache.Load(key, time.Now())
	if t == nil {
		defer state.lock.lockCalibration(calibrationWait)()
		t = cache.Load(key, time.Now())
	}
	if t == nil {
		measured, fullSize, err := d.calibrate()
		if err != nil {
			return nil, fmt.Errorf("measuring %v: %w", d, err)
		}
		t = measured
		if fullSize {
			_ = cache.Save(key, t, time.Now()) // if that fails, the next process measures again
		}
	}
	state.table.Store(t)
	return t, nil
}
