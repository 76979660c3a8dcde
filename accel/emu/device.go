package emu

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	deviceMemory = 8 << 30
	hostMemory   = 32 << 30 // pinned and managed allocations together
)

// tuning is like that of a GPU, so that the engine takes the same paths.
var tuning = driver.Tuning{Switch: driver.NVIDIASwitch, ShortMove: 8 << 20}

// The names of the ways in which queued work fails.
var (
	errIllegalAddress = errors.New("EMU_ERROR_ILLEGAL_ADDRESS")
	errMisaligned     = errors.New("EMU_ERROR_MISALIGNED_ADDRESS")
	errOverlap        = errors.New("EMU_ERROR_OVERLAP")
	errReadOnly       = errors.New("EMU_ERROR_READ_ONLY")
	errWrongMemory    = errors.New("EMU_ERROR_WRONG_MEMORY_KIND")
)

// Errors of the calls themselves. They leave the device usable.
var (
	errInvalid = errors.New("invalid argument")
	errClosed  = errors.New("closed")
	errPinned  = errors.New("already pinned")
	errStale   = errors.New("stale or damaged handle")
	errLeak    = errors.New("still in use")
)

// A device is one open handle on an emulated device. Handles with the same index share its
// memory. Each has its own peer access and failure state.
type device struct {
	index   int
	linked  [maxDevices]bool        // what Reach can enable
	peers   [maxDevices]atomic.Bool // what Reach has enabled
	objects atomic.Int64            // open streams, events and graphs
	closed  atomic.Bool

	exclusion
	scheduler scheduler

	mu      sync.Mutex // orders the start of a worker with Close
	workers sync.WaitGroup

	failOnce sync.Once
	failed   chan struct{} // closed once failure is set
	failure  error
}

func open(index int) (driver.Device, error) {
	t, err := readTopology()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= t.devices {
		return nil, fmt.Errorf("emu: device %d (there are 0 to %d): %w", index, t.devices-1, driver.ErrNoDevice)
	}
	d := &device{index: index, linked: t.linked[index], failed: make(chan struct{})}
	d.scheduler.queues = make([]hardwareQueue, t.queues)
	return d, nil
}

func (d *device) Info() driver.Info {
	uuid := driver.UUID([]byte("gompi emu device"))
	uuid[len(uuid)-1] = byte(d.index)
	return driver.Info{
		Backend: "emu",
		Index:   d.index,
		Name:    "Emulated device",
		UUID:    uuid,
		Driver:  "1.0",
		Memory:  deviceMemory,
		Tuning:  tuning,
	}
}

// Poll has nothing to do, since the streams wait for words themselves.
func (d *device) Poll(driver.Addr) {}

func (d *device) FreeMemory() (int64, error) {
	if d.closed.Load() {
		return 0, d.wrap("free memory", errClosed)
	}
	return deviceBudgets[d.index].left(), nil
}

func (d *device) Reach(peer driver.Device) bool {
	p, ok := peer.(*device)
	if !ok || !d.linked[p.index] {
		return false
	}
	d.peers[p.index].Store(true)
	return true
}

// Close waits for the streams, gives back everything that the device holds, and reports
// a failure of queued work and whatever the caller has left open.
func (d *device) Close() error {
	d.mu.Lock()
	again := d.closed.Swap(true)
	d.mu.Unlock()
	if again {
		return d.wrap("close", errClosed)
	}
	d.workers.Wait()

	left := space.allocationsOf(d)
	for _, b := range left {
		b.release()
	}

	var leak error
	if objects := d.objects.Load(); len(left) > 0 || objects > 0 {
		leak = d.wrap("close", fmt.Errorf("%d allocations and %d streams or events: %w", len(left), objects, errLeak))
	}
	return errors.Join(d.err(), leak)
}

// spawn runs work on a goroutine that Close waits for, unless the device is closed.
func (d *device) spawn(work func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed.Load() {
		return false
	}
	d.workers.Go(work)
	return true
}

// fail records err, if it is the device's first failure.
func (d *device) fail(err error) {
	d.failOnce.Do(func() {
		d.failure = err
		close(d.failed)
	})
}

// err returns the first failure of queued work.
func (d *device) err() error {
	select {
	case <-d.failed:
		return d.failure
	default:
		return nil
	}
}

func (d *device) wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("emu device %d: %s: %w", d.index, call, err)
}
