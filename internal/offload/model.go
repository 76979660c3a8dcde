package offload

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/cpuinfo"
)

const (
	// calibrationWait bounds the wait for another process that is measuring the same GPU.
	calibrationWait = 2 * time.Second
	// measureAgain is how long a device that could not be measured is left alone, and how long its first
	// provisional measurements are used.
	measureAgain = 10 * time.Second
)

// modelState holds what the model needs to know about one device.
type modelState struct {
	table  atomic.Pointer[costmodel.Table]
	mu     sync.Mutex // held while the table is loaded or measured; guards pinned
	pinned View       // calibration's host operand
	rates  sync.Map   // ir.Program.Key to costmodel.Rates; added to under mu

	failedUntil   atomic.Int64 // the backoff.Now until which estimates do not try to measure
	failureLogged atomic.Bool

	// Measurements of a device that is busy or nearly full are provisional. They are not stored, and are made
	// again after a time that doubles.
	expires  atomic.Int64 // the backoff.Now at which that is due, or 0
	renewals int          // under mu
}

// markProvisional sets the time at which the measurements are made again. The caller holds s.mu.
func (s *modelState) markProvisional() {
	if s.expires.Load() == 0 {
		s.expires.Store(int64(backoff.Now() + measureAgain<<s.renewals))
	}
}

// current returns the table, unless there is none or it has expired.
func (s *modelState) current() *costmodel.Table {
	if expires := s.expires.Load(); expires != 0 && int64(backoff.Now()) >= expires {
		return nil
	}
	return s.table.Load()
}

// errUnmeasured stands for an earlier failure to measure a device.
var errUnmeasured = errors.New("the device could not be measured a moment ago")

// Estimate returns the model's costs for m on d, or why d cannot be measured or cannot run the operator.
func (d *Device) Estimate(m costmodel.Reduction) (costmodel.Costs, error) {
	state := &d.model
	if until := state.failedUntil.Load(); until != 0 && int64(backoff.Now()) < until && state.table.Load() == nil {
		return costmodel.Costs{}, errUnmeasured
	}
	t, err := d.Table()
	switch {
	case err != nil:
		state.failedUntil.Store(int64(backoff.Now() + measureAgain))
	case m.Kernel.Program != nil:
		m.Rates, err = d.rates(t, m.Kernel)
	case m.Kernel.Code != fold.User && m.Factors == 0:
		err = d.load(m.Kernel)
	}
	if err != nil {
		return costmodel.Costs{}, err
	}
	if m.Medium != costmodel.Local {
		users := d.users()
		m.Sharers = cmp.Or(m.Sharers, min(users, m.Ranks))
		if d.info.TimeSliced && users > 1 {
			m.Switch, m.SmallUpload = d.info.Switch, d.info.SmallUpload
		}
	}
	return t.Estimate(m), nil
}

// load loads a built-in kernel, for which a full device has no room.
func (d *Device) load(k *fold.Kernel) error {
	if !d.guard.Acquire() {
		return ErrClosed
	}
	defer d.guard.Release()
	return d.drv.Load(k)
}

// Table returns the device's measurements: from the cache, or else by making them.
func (d *Device) Table() (*costmodel.Table, error) {
	state := &d.model
	if t := state.current(); t != nil {
		return t, nil
	}
	if !d.guard.Acquire() {
		return nil, ErrClosed
	}
	defer d.guard.Release()
	state.mu.Lock()
	defer state.mu.Unlock()
	if t := state.current(); t != nil {
		return t, nil
	}
	earlier := state.table.Load()
	if earlier != nil {
		state.expires.Store(0) // other goroutines keep using it meanwhile
		state.renewals++
	}
	t, provisional, err := d.loadOrMeasure()
	switch {
	case err == nil:
		state.table.Store(t)
		state.rates.Clear()
	case earlier == nil:
		return nil, fmt.Errorf("measuring %v: %w", d, err)
	default:
		t, provisional = earlier, true
	}
	if provisional {
		state.markProvisional()
	}
	return t, nil
}

// loadOrMeasure returns a new table. Of the processes that share a GPU, one measures while the others wait, and
// they take its result unless that is provisional.
func (d *Device) loadOrMeasure() (_ *costmodel.Table, provisional bool, err error) {
	cache, key, peak := costmodel.UserCache(), d.tableKey(), d.info.PeakBandwidth
	if t := cache.Load(key, time.Now()); t != nil && !t.Disturbed(peak, d.info.Switch) {
		return t, false, nil
	}
	defer d.sharing.lock.lockCalibration(calibrationWait)()
	if t := cache.Load(key, time.Now()); t != nil && !t.Disturbed(peak, d.info.Switch) {
		return t, false, nil
	}
	t, fullSize, err := d.calibrate()
	if err != nil {
		return nil, false, err
	}
	if !fullSize || t.Disturbed(peak, d.info.Switch) {
		t.ReplaceDisturbedRates(peak)
		return t, true, nil
	}
	_ = cache.Save(key, t, time.Now()) // if that fails, the next process measures again
	return t, false, nil
}

func (d *Device) tableKey() costmodel.Key {
	return costmodel.Key{
		GPU: d.info.Name, UUID: fmt.Sprintf("%x", d.info.UUID), Driver: d.info.Driver,
		CPU: cpuinfo.CPU(), SIMD: fold.Active().String(), Threads: threads(),
	}
}
