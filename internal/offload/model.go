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
	// sharedTTL is how long an answer to "who else uses this GPU" is reused.
	sharedTTL = 10 * time.Millisecond
)

// modelState holds what the model needs to know about one device.
type modelState struct {
	lock   gpuLock
	table  atomic.Pointer[costmodel.Table]
	mu     sync.Mutex // for getting the table, and for pinned
	pinned View       // calibration's host operand
	rates  sync.Map   // ir.Program.Key to costmodel.Rates; added to under mu

	sharedExpires atomic.Int64 // a reading of backoff.Now
	shared        atomic.Bool
}

func (a *modelState) start(id driver.UUID) { a.lock = openGPULock(id) }
func (a *modelState) stop()                { a.lock.close() }

func (a *modelState) hasOtherUsers() bool {
	if now := backoff.Now(); int64(now) >= a.sharedExpires.Load() {
		a.shared.Store(a.lock.hasOtherUsers())
		a.sharedExpires.Store(int64(now + sharedTTL))
	}
	return a.shared.Load()
}

// Estimate returns the model's costs for m on d.
func (d *Device) Estimate(m costmodel.Message) (costmodel.Costs, error) {
	t, err := d.Table()
	if err == nil && m.Kernel.Program != nil {
		m.Rates, err = d.rates(t, m.Kernel)
	}
	if err != nil {
		return costmodel.Costs{}, err
	}
	m.SharedGPU = m.Path != costmodel.Local && d.model.hasOtherUsers()
	return t.Estimate(m), nil
}

// Table returns the device's measurements: from the cache, or else by making them. Of
// the processes that share a GPU, one measures while the others wait for its result.
func (d *Device) Table() (*costmodel.Table, error) {
	a := &d.model
	if t := a.table.Load(); t != nil {
		return t, nil
	}
	if err := d.guard.enter(); err != nil {
		return nil, err
	}
	defer d.guard.leave()
	a.mu.Lock()
	defer a.mu.Unlock()
	if t := a.table.Load(); t != nil {
		return t, nil
	}
	cache := costmodel.UserCache()
	key := costmodel.Key{
		GPU: d.info.Name, UUID: fmt.Sprintf("%x", d.info.UUID), Driver: d.info.Driver,
		CPU: cpuinfo.CPU(), SIMD: fold.Active().String(), Threads: threads(),
	}
	t := cache.Load(key, time.Now())
	if t == nil {
		defer a.lock.lockCalibration(calibrationWait)()
		t = cache.Load(key, time.Now())
	}
	if t == nil {
		measured, fullSize, err := d.calibrate()
		if err != nil {
			return nil, fmt.Errorf("measuring %v: %w", d, err)
		}
		if t = measured; fullSize {
			_ = cache.Save(key, t, time.Now()) // the next process measures again
		}
	}
	a.table.Store(t)
	return t, nil
}
